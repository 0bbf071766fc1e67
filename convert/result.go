package convert

import (
	"fmt"

	"github.com/decant/decant/tensor"
)

// A Status says how far a source or an output got.
type Status string

// A source has Failed if it has an error, and is Skipped if all its outputs are.
const (
	Converted Status = "converted"
	Planned   Status = "planned" // by a dry run
	Skipped   Status = "skipped"
	Failed    Status = "failed"
)

// A Result says what came of one source. As JSON it is the line that
// decant convert --json prints.
type Result struct {
	Source  string    `json:"source"`
	Commit  string    `json:"commit,omitempty"` // of a hub source
	Status  Status    `json:"status"`
	Outputs []Written `json:"outputs"`
	// Warnings are of things that may make the output less than was wanted.
	// Notes say what was chosen and what was left out.
	Warnings []string `json:"warnings"`
	Notes    []string `json:"notes"`

	Err   error  `json:"-"`
	Error string `json:"error,omitempty"` // the text of Err
}

// Written describes one output, or with Options.Part this share of it.
type Written struct {
	Path          string        `json:"path"`
	Format        string        `json:"format"`
	Type          string        `json:"type,omitempty"`
	Status        Status        `json:"status"`
	Size          int64         `json:"size"`
	Tensors       int           `json:"tensors,omitempty"`
	Parameters    int64         `json:"parameters,omitempty"`
	BitsPerWeight float64       `json:"bits_per_weight,omitempty"`
	Files         []WrittenFile `json:"files"`
	// DTypes counts the tensors stored in each type.
	DTypes    map[tensor.DType]int `json:"dtypes,omitempty"`
	Fallbacks []Fallback           `json:"fallbacks,omitempty"`
}

// A WrittenFile is one file of an output.
type WrittenFile struct {
	Path   string `json:"path"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256,omitempty"` // with Options.Checksum
}

// A Fallback is a tensor that could not have the type that was meant for it.
type Fallback struct {
	Tensor string       `json:"tensor"`
	Wanted tensor.DType `json:"wanted"`
	Got    tensor.DType `json:"got"`
	Reason string       `json:"reason"`
}

// A Message is a warning or a note about a source.
type Message struct {
	Source    string // "" if it concerns no one source
	IsWarning bool
	Text      string
}

// A log collects one source's messages, and passes each on at once.
type log struct {
	source          string
	notify          func(Message)
	warnings, notes []string
}

func (l *log) Warnf(format string, args ...any) { l.add(true, fmt.Sprintf(format, args...)) }
func (l *log) Notef(format string, args ...any) { l.add(false, fmt.Sprintf(format, args...)) }

func (l *log) addAll(warnings, notes []string) {
	for _, text := range warnings {
		l.add(true, text)
	}
	for _, text := range notes {
		l.add(false, text)
	}
}

func (l *log) add(isWarning bool, text string) {
	if isWarning {
		l.warnings = append(l.warnings, text)
	} else {
		l.notes = append(l.notes, text)
	}
	if l.notify != nil {
		l.notify(Message{l.source, isWarning, text})
	}
}

// result closes the log.
func (l *log) result(outputs []Written, err error) *Result {
	r := &Result{
		Source: l.source, Status: Skipped, Outputs: append([]Written{}, outputs...),
		Warnings: append([]string{}, l.warnings...), Notes: append([]string{}, l.notes...),
	}
	for _, output := range outputs {
		if output.Status != Skipped {
			r.Status = output.Status
		}
	}
	if err != nil {
		r.Status, r.Err, r.Error = Failed, err, err.Error()
	}
	return r
}

// Package container knows how torch lays pickles and storages out in a file.
// What the pickles mean is for others to say.
package container

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/decant/decant/internal/archive"
	"github.com/decant/decant/internal/lazy"
	"github.com/decant/decant/pickle"
)

// A Kind is a way of laying a file out.
type Kind int

// The kinds that [Sniff] tells apart.
const (
	Other  Kind = iota
	Zip         // any zip file
	Tar         // any tar file
	Stream      // what torch wrote before 1.6: five pickles, then the storages
	Pickle
)

// Head returns the first bytes of a file: enough to tell any format by.
func Head(r io.ReaderAt, size int64) ([]byte, error) {
	head := make([]byte, min(max(size, 0), 512))
	return head, lazy.ReadFull(r, head, 0)
}

// Sniff tells a file's kind by its content, given its [Head].
func Sniff(r io.ReaderAt, size int64, head []byte) Kind {
	switch {
	case bytes.HasPrefix(head, []byte(archive.Magic)):
		return Zip
	case len(head) == 512 && string(head[257:262]) == "ustar" && isOctal(head[148:156]):
		return Tar
	}
	return SniffPickle(r, size, head)
}

func isOctal(field []byte) bool { return len(bytes.Trim(field, "01234567 \x00")) == 0 }

// SniffPickle is [Sniff] for a file that is taken not to be an archive.
func SniffPickle(r io.ReaderAt, size int64, head []byte) Kind {
	probe := NewProbe(r, size)
	switch {
	case probe.Err == nil && isMagic(probe.Value):
		return Stream
	case probe.Calls, HasProtocol(head) && !IsSafetensors(head, size):
		return Pickle
	}
	return Other
}

// HasProtocol reports whether head starts as protocols 2 to 5 do. Protocols 0
// and 1 have no signature.
func HasProtocol(head []byte) bool {
	return len(head) >= 2 && head[0] == 0x80 && 2 <= head[1] && head[1] <= 5
}

// IsSafetensors reports whether head is a length, and JSON of that length. The
// length may happen to look like the start of a pickle.
func IsSafetensors(head []byte, size int64) bool {
	return len(head) > 8 && head[8] == '{' && binary.LittleEndian.Uint64(head) <= uint64(min(size, 1<<32))
}

// A Probe is the outcome of a short attempt to decode bytes as a pickle.
type Probe struct {
	Value pickle.Value
	Err   error
	Uses  []*pickle.Use
	Calls bool // it calls something that Python could import
}

// NewProbe decodes the first thousand or so opcodes of r.
func NewProbe(r io.ReaderAt, size int64) Probe {
	limits := pickle.Limits{Steps: 1 << 10, Memory: 256 << 10}
	d := pickle.NewDecoder(r, size, pickle.NewBudget(context.Background(), limits))
	value, err := d.Decode()
	return Probe{Value: value, Err: err, Uses: d.Uses(), Calls: slices.ContainsFunc(d.Uses(), func(u *pickle.Use) bool {
		return len(u.Calls) > 0 && Importable(u)
	})}
}

// Unfinished reports whether the probe found nothing wrong in the time it had.
func (p Probe) Unfinished() bool { return errors.Is(p.Err, pickle.ErrLimit) }

// Importable reports whether a global is spelled as Python's names are, which
// two lines of text or of noise seldom are.
func Importable(u *pickle.Use) bool {
	odd := func(c rune) bool {
		return c != '.' && c != '_' && c != '-' && !unicode.IsLetter(c) && !unicode.IsDigit(c)
	}
	return u.Module != "" && u.Name != "" && !strings.ContainsFunc(u.Module, odd) && !strings.ContainsFunc(u.Name, odd)
}

// CheckInflation refuses a compressed pickle that would take long to pass over.
// Honest pickles shrink by about ten times, and arrays of weights hardly at all.
func CheckInflation(m *archive.Member) error {
	const size, ratio = 256 << 20, 50
	if m.Size > size && m.Size/ratio > m.PackedSize() {
		return fmt.Errorf("%w: %.200q inflates to %d bytes, more than %d MiB and %d times its size",
			pickle.ErrLimit, m.Name, m.Size, size>>20, ratio)
	}
	return m.Validate()
}

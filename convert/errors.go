package convert

import (
	"errors"
	"fmt"
)

// The errors that a caller may want to tell apart, with [errors.Is]. An error
// that concerns one tensor also wraps a [*tensor.Error].
var (
	// ErrOptions is for options that are wrong whatever the source.
	ErrOptions = errors.New("invalid options")
	// ErrExists is for an output that is already there.
	ErrExists = errors.New("the output exists")
	// ErrNoTensors is for a sound file with no weights in it.
	ErrNoTensors = errors.New("it holds no tensors")
	// ErrRefused is for a source that Options.Strict turns away.
	ErrRefused = errors.New("refused by --strict")
	// ErrMismatch is for an output that is not what it should be, when read back.
	ErrMismatch = errors.New("the output does not match")
)

// A kindError is one of the errors above, in words of its own.
type kindError struct {
	kind error
	text string
}

func (e kindError) Error() string { return e.text }
func (e kindError) Unwrap() error { return e.kind }

func errorOf(kind error, format string, args ...any) error {
	return kindError{kind, fmt.Sprintf(format, args...)}
}

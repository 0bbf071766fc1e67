// Package tensor is the vocabulary that decant's formats share: types, shapes,
// and tensors whose values are read only when they are asked for.
package tensor

import (
	"fmt"
	"io"
	"slices"
)

// maxValues keeps every size in bytes, and sums of them, well inside an int64.
const maxValues = 1 << 48

// A Shape lists dimensions outermost first, as torch does. A scalar has none.
type Shape []int64

// Len returns the number of values.
func (s Shape) Len() int64 {
	n := int64(1)
	for _, dim := range s {
		n *= dim
	}
	return n
}

// Row returns the length of the last dimension, or 1 for a scalar.
func (s Shape) Row() int64 {
	if len(s) == 0 {
		return 1
	}
	return s[len(s)-1]
}

// A Tensor describes an array and where to get its bytes. It holds no values,
// so it is cheap to copy.
type Tensor struct {
	Name  string
	DType DType
	Shape Shape

	// Data yields the values in row-major order, little-endian, from offset 0.
	// It may be read from several goroutines at once.
	Data io.ReaderAt

	// Grain, if not 0, is the number of values to read at a time from a Data
	// for which small reads are slow, such as a transposed view.
	Grain int64

	// Tie, if not empty, is shared by the tensors of one source that are the
	// same values under different names.
	Tie string

	// Err, if not nil, says why the tensor has no values to read, though its
	// file names it. Data is then nil, and DType and Shape may be unknown.
	Err error
}

// Size returns the length of Data in bytes.
func (t Tensor) Size() int64 { return t.DType.Size(t.Shape.Len()) }

// Validate returns an [*Error] unless the type is known and the shape can be
// stored in it. Sizes computed from a valid tensor do not overflow.
func (t Tensor) Validate() error {
	block, _ := t.DType.Block()
	if block == 0 {
		return Errorf(t.Name, "unknown type %.40q", string(t.DType))
	}
	if slices.ContainsFunc(t.Shape, func(dim int64) bool { return dim < 0 }) {
		return Errorf(t.Name, "shape %v has a negative dimension", t.Shape)
	}
	n := int64(1)
	for _, dim := range t.Shape {
		if dim > maxValues/n {
			return Errorf(t.Name, "shape %v is too large: the limit is 2^48 values", t.Shape)
		}
		n *= max(dim, 1)
	}
	if t.DType.IsQuantized() && t.Shape.Row()%block != 0 || t.Shape.Len()%block != 0 {
		return Errorf(t.Name, "shape %v does not divide into %s blocks of %d values", t.Shape, t.DType, block)
	}
	return nil
}

// An Encoder turns float32 values into the bytes of a stored type. It may be
// used from several goroutines at once.
type Encoder interface {
	// Unit returns the fewest values that can be encoded by themselves, and
	// the bytes that they become.
	Unit() (values, bytes int64)

	// Encode fills dst from src, which is a whole number of units and starts
	// at value number first of its tensor. It leaves src as it is.
	Encode(dst []byte, src []float32, first int64) error
}

// An Error is a fault that belongs to one tensor.
type Error struct {
	Name string
	Err  error
}

// Errorf returns an [*Error] for the named tensor.
func Errorf(name, format string, args ...any) error {
	return &Error{Name: name, Err: fmt.Errorf(format, args...)}
}

func (e *Error) Error() string { return fmt.Sprintf("tensor %.200q: %v", e.Name, e.Err) }

func (e *Error) Unwrap() error { return e.Err }

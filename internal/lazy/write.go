package lazy

import (
	"cmp"
	"io"
	"slices"

	"github.com/decant/decant/internal/scratch"
	"github.com/decant/decant/tensor"
)

// Write writes a file of tensors from start to end, as its layout says.
func Write(w io.Writer, layout tensor.Layout, tensors []tensor.Tensor) error {
	order := make([]int, len(tensors))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(layout.Offsets[a], layout.Offsets[b]) })

	if _, err := w.Write(layout.Header); err != nil {
		return err
	}
	at := int64(len(layout.Header))
	for _, i := range order {
		if err := writeZeros(w, layout.Offsets[i]-at); err != nil {
			return err
		}
		if err := writeTensor(w, tensors[i]); err != nil {
			return &tensor.Error{Name: tensors[i].Name, Err: err}
		}
		at = max(at, layout.Offsets[i]+tensors[i].Size())
	}
	return writeZeros(w, layout.Size-at)
}

func writeZeros(w io.Writer, n int64) error {
	if n <= 0 {
		return nil
	}
	_, err := w.Write(make([]byte, n))
	return err
}

func writeTensor(w io.Writer, t tensor.Tensor) error {
	if t.Err != nil {
		return t.Err
	}
	run, buffer := scratch.Bytes(min(t.Size(), bandBytes))
	defer buffer.Release()
	for off := int64(0); off < t.Size(); off += bandBytes {
		p := run[:min(t.Size()-off, bandBytes)]
		if err := ReadFull(t.Data, p, off); err != nil {
			return err
		}
		if _, err := w.Write(p); err != nil {
			return err
		}
	}
	return nil
}

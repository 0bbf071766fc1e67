package lazy

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/decant/decant/tensor"
)

var noise = func() []byte {
	b := make([]byte, 16<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

func dense(dtype tensor.DType, from int64, shape ...int64) (tensor.Tensor, []byte) {
	t := tensor.Tensor{Name: "w", DType: dtype, Shape: shape}
	data := noise[from:][:t.Size()]
	t.Data = bytes.NewReader(data)
	return t, data
}

func naiveGather(width, offset int64, shape, strides []int64) []byte {
	var out []byte
	for i := range tensor.Shape(shape).Len() {
		at := offset
		for axis, dim := range slices.Backward(shape) {
			at += i % dim * strides[axis]
			i /= dim
		}
		out = append(out, noise[at*width:][:width]...)
	}
	return out
}

// checkBytes reads the whole of a tensor, and a random range of it.
func checkBytes(t *rapid.T, got tensor.Tensor, want []byte) {
	if got.Err != nil || got.Size() != int64(len(want)) {
		t.Fatalf("size %d, error %v; want size %d", got.Size(), got.Err, len(want))
	}
	from := rapid.IntRange(0, len(want)).Draw(t, "from")
	for _, r := range [][2]int{{0, len(want)}, {from, rapid.IntRange(from, len(want)).Draw(t, "to")}} {
		p := make([]byte, r[1]-r[0])
		if err := ReadFull(got.Data, p, int64(r[0])); err != nil || !bytes.Equal(p, want[r[0]:r[1]]) {
			t.Fatalf("bytes %v differ (error %v)", r, err)
		}
	}
}

func TestViewEqualsNaiveGather(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		dtype := rapid.SampledFrom([]tensor.DType{tensor.U8, tensor.F16, tensor.F32, tensor.I64}).Draw(t, "dtype")
		shape := rapid.SliceOfN(rapid.Int64Range(0, 12), 0, 4).Draw(t, "shape")
		stride := rapid.OneOf(rapid.Int64Range(0, 13), rapid.Int64Range(400, 40000))
		strides := rapid.SliceOfN(stride, len(shape), len(shape)).Draw(t, "strides")
		offset := rapid.Int64Range(0, 99).Draw(t, "offset")
		view, err := View(bytes.NewReader(noise), int64(len(noise)), tensor.Tensor{DType: dtype, Shape: shape}, offset, strides)
		if err != nil {
			t.Fatal(err)
		}
		checkBytes(t, view, naiveGather(dtype.Size(1), offset, shape, strides))
	})
}

type counter struct {
	io.ReaderAt
	reads, bytes int
}

func (c *counter) ReadAt(p []byte, off int64) (int, error) {
	c.reads++
	c.bytes += len(p)
	return c.ReaderAt.ReadAt(p, off)
}

func TestLargeTransposeReadsLittleMoreThanItsSize(t *testing.T) {
	for _, shape := range [][]int64{{1500, 2100}, {3, 1 << 20}, {1 << 20, 3}} {
		source, data := dense(tensor.F32, 0, shape...)
		count := &counter{ReaderAt: source.Data}
		source.Data = count
		view := Transpose(source)
		got := make([]byte, len(data))
		for off := int64(0); off < view.Size(); off += 4 * view.Grain {
			if err := ReadFull(view.Data, got[off:min(off+4*view.Grain, view.Size())], off); err != nil {
				t.Fatal(err)
			}
		}
		if !bytes.Equal(got, naiveGather(4, 0, view.Shape, []int64{1, shape[1]})) {
			t.Errorf("%v: wrong values", shape)
		}
		if count.bytes > 4*len(data) || count.reads > len(data)/1000 {
			t.Errorf("%v: %d reads of %d bytes for %d", shape, count.reads, count.bytes, len(data))
		}
	}
}

func TestConcatOfSlicesGivesTheTensorBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shape := rapid.SliceOfN(rapid.Int64Range(1, 5), 0, 2).Draw(t, "shape")
		shape = append(shape, rapid.SampledFrom([]int64{1, 7, 40000}).Draw(t, "row"))
		whole, data := dense(tensor.F32, 3, shape...)
		axis := rapid.IntRange(0, len(shape)-1).Draw(t, "axis")
		cut := rapid.Int64Range(0, shape[axis]).Draw(t, "cut")
		checkBytes(t, Concat(axis, Slice(whole, axis, 0, cut), Slice(whole, axis, cut, shape[axis])), data)
	})
}

func TestStackWidensMixedTypes(t *testing.T) {
	a := FromFloats("a", tensor.Shape{2}, []float32{1, 2})
	b := Map(Cast(a, tensor.BF16), func(values []float32) {
		for i := range values {
			values[i] += 0.001
		}
	})
	stack := Stack(Cast(a, tensor.F16), b)
	got := make([]float32, 3)
	if err := ReadFloats(stack, got, 1); err != nil || !slices.Equal(got, []float32{2, 1.001, 2.001}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestMisuseIsAnError(t *testing.T) {
	w, _ := dense(tensor.I32, 0, 3, 4)
	_, outside := View(w.Data, w.Size(), w, 2, []int64{4, 1})
	_, overflow := View(w.Data, w.Size(), w, 0, []int64{1 << 62, 1 << 62})
	for want, err := range map[string]error{
		"outside its storage": outside,
		"reaches outside":     overflow,
		"cannot be seen as":   Transpose(Reshape(w, 5)).Err,
		"has no range":        Slice(w, 1, 2, 5).Err,
		"cannot be joined":    Concat(0, w, Transpose(w)).Err,
		"floating-point":      Cast(w, tensor.F32).Err,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := ReadFull(w.Data, make([]byte, 49), 0); !errors.Is(err, ErrTruncated) {
		t.Errorf("reading past the end gave %v", err)
	}
}

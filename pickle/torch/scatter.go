package torch

import (
	"errors"
	"math"
	"slices"
	"sync"

	"github.com/x448/float16"

	"github.com/decant/decant/tensor"
)

const (
	runLength = 4096

	// Entries that are out of order are looked at again for each read, so reads
	// should be long, and there is a limit to how much of that is done.
	scatterGrain = 2 << 20
	maxRevisits  = 1 << 31
)

// A scatter makes a sparse tensor dense, a part at a time. Each entry is some
// rows of values, at a place in the dense tensor. The entries stay in the file:
// all that is kept is the range of places that each run of them covers.
type scatter struct {
	values                 tensor.Tensor
	count                  int64 // of entries
	rows, width, rowStride int64
	locate                 func(places []int64, first int64) error
	add                    func(dst, src []byte)

	once sync.Once
	runs []extent
	err  error
}

type extent struct{ from, to int64 }

// places returns the places of the entries of one run.
func (s *scatter) places(run int, buffer *[runLength]int64) ([]int64, error) {
	first := int64(run) * runLength
	places := buffer[:min(runLength, s.count-first)]
	return places, s.locate(places, first)
}

func (s *scatter) survey() error {
	var buffer [runLength]int64
	revisits := int64(0)
	for int64(len(s.runs))*runLength < s.count {
		places, err := s.places(len(s.runs), &buffer)
		if err != nil {
			return err
		}
		covered := extent{slices.Min(places), slices.Max(places) + (s.rows-1)*s.rowStride + s.width}
		s.runs = append(s.runs, covered)
		if revisits += (covered.to - covered.from) / scatterGrain * int64(len(places)); revisits > maxRevisits {
			return errors.New("it has too many sparse entries out of order; save it after coalesce() or to_dense()")
		}
	}
	return nil
}

func (s *scatter) fill(dst []byte, first int64) error {
	if s.once.Do(func() { s.err = s.survey() }); s.err != nil {
		return s.err
	}
	clear(dst)
	values := newWindow(s.values)
	defer values.release()
	size := values.width
	end := first + int64(len(dst))/size
	var buffer [runLength]int64
	for run, covered := range s.runs {
		if covered.to <= first || covered.from >= end {
			continue
		}
		places, err := s.places(run, &buffer)
		if err != nil {
			return err
		}
		for i, place := range places {
			row := int64(0)
			if s.rows > 1 {
				row = max(first-place, 0) / s.rowStride
			}
			for ; row < s.rows && place+row*s.rowStride < end; row++ {
				start := place + row*s.rowStride
				source := ((int64(run)*runLength+int64(i))*s.rows+row)*s.width - start
				for from, to := max(start, first), min(start+s.width, end); from < to; {
					n := min(to-from, windowBytes/size)
					s.add(dst[(from-first)*size:], values.values(source+from, n))
					from += n
				}
			}
		}
	}
	return values.err
}

// adder returns a function that adds the values of src to those of dst, as torch
// does with entries that have the same place, or nil.
func adder(dtype tensor.DType) func(dst, src []byte) {
	width := int(dtype.Size(1))
	var sum func(a, b uint64) uint64
	switch dtype {
	case tensor.Bool:
		sum = func(a, b uint64) uint64 { return min(a|b, 1) }
	case tensor.U8, tensor.I8, tensor.U16, tensor.I16, tensor.U32, tensor.I32, tensor.U64, tensor.I64:
		sum = func(a, b uint64) uint64 { return a + b }
	case tensor.F64:
		sum = func(a, b uint64) uint64 { return math.Float64bits(math.Float64frombits(a) + math.Float64frombits(b)) }
	case tensor.F32, tensor.C64:
		width, sum = 4, addF32
	case tensor.BF16:
		sum = func(a, b uint64) uint64 {
			bits := addF32(a<<16, b<<16)
			return (bits + 0x7fff + bits>>16&1) >> 16
		}
	case tensor.F16:
		sum = func(a, b uint64) uint64 {
			return uint64(float16.Fromfloat32(float16.Float16(a).Float32() + float16.Float16(b).Float32()))
		}
	default:
		return nil
	}
	return func(dst, src []byte) {
		for i := 0; i < len(src); i += width {
			putUint(dst[i:i+width], sum(getUint(dst[i:i+width]), getUint(src[i:i+width])))
		}
	}
}

func addF32(a, b uint64) uint64 {
	return uint64(math.Float32bits(math.Float32frombits(uint32(a)) + math.Float32frombits(uint32(b))))
}

package blocks

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/decant/decant/tensor"
)

const batchValues = lanes * groupValues

// valueLimit is beyond the reach of any type's scales. Refusing such values at
// once keeps the searches from overflowing, after which ggml may store zeros.
const valueLimit = 1 << 30

// A batch is as many groups as a vector has lanes, and the memory to fit them in.
type batch struct {
	tile       tile // first, where it is aligned
	fits       [lanes]fit
	rowPower   [lanes][smallBlocks]float32
	padded     [batchValues]float32 // the values of a last, short batch
	importance [batchValues]float32
	packed     [maxGroupBytes]byte
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// A fitter fills b.fits. It returns false instead if a value is NaN or is not
// below valueLimit. Importance may be nil.
type fitter func(b *batch, x, importance *[batchValues]float32) bool

// A KernelSet is one implementation of all the fitters. All give the same bytes.
type KernelSet struct {
	Name   string
	fitter func(t tensor.DType, weighted bool) fitter
}

// Portable returns the kernels that are written in Go.
func Portable() KernelSet { return KernelSet{"go", portableFitter} }

func portableFitter(t tensor.DType, _ bool) fitter {
	fit := formats[t].fit
	return func(b *batch, x, importance *[batchValues]float32) bool {
		if slices.ContainsFunc(x[:], outOfRange) {
			return false
		}
		for i := range b.fits {
			g := group{x: (*[groupValues]float32)(x[i*groupValues:]), rowPower: &b.rowPower[i]}
			if importance != nil {
				g.importance = (*[groupValues]float32)(importance[i*groupValues:])
			}
			fit(&b.fits[i], g)
		}
		return true
	}
}

func outOfRange(v float32) bool { return math.Float32bits(abs(v)) >= math.Float32bits(valueLimit) }

// An Encoder is the [tensor.Encoder] of one tensor.
type Encoder struct {
	dtype       tensor.DType
	format      format
	fit         fitter
	row, matrix int64 // in values
	importance  []float32

	groupBlocks, groupBytes int
}

// NewEncoder returns the encoder of a tensor of the supported type t. Its rows
// have row values, a whole number of blocks. Importance is nil, or else has a
// row of finite weights for every matrix values.
func NewEncoder(kernels KernelSet, t tensor.DType, row, matrix int64, importance []float32) *Encoder {
	if t == tensor.Q8_0 {
		importance = nil
	}
	blockValues, _ := t.Block()
	return &Encoder{
		dtype: t, format: formats[t], fit: kernels.fitter(t, importance != nil),
		row: row, matrix: matrix, importance: importance,
		groupBlocks: groupValues / int(blockValues), groupBytes: int(t.Size(groupValues)),
	}
}

// Unit returns the size of a row.
func (e *Encoder) Unit() (values, bytes int64) { return e.row, e.dtype.Size(e.row) }

// Encode fills dst from the whole rows in src, which start at value number first.
func (e *Encoder) Encode(dst []byte, src []float32, first int64) error {
	n := int64(len(src))
	if first < 0 || first%e.row != 0 || n%e.row != 0 || int64(len(dst)) < e.dtype.Size(n) {
		return fmt.Errorf("%d values from number %d are not rows of %d that fit in %d bytes of %s", n, first, e.row, len(dst), e.dtype)
	}
	if e.importance != nil && first+n > int64(len(e.importance))/e.row*e.matrix {
		return fmt.Errorf("%d values from number %d run past the end of the tensor", n, first)
	}
	dst = dst[:e.dtype.Size(n)]

	b := batches.Get().(*batch)
	defer batches.Put(b)
	powers := rowPowers{values: src, row: int(e.row)}
	for done := 0; done < len(src); done += batchValues {
		values, at := src[done:min(done+batchValues, len(src))], first+int64(done)
		var importance *[batchValues]float32
		if e.importance != nil {
			importance = e.gatherImportance(b, at, len(values))
			if e.format.byRow {
				powers.fill(b, len(values))
			}
		}
		if !e.fit(b, b.pad(values), importance) {
			i := slices.IndexFunc(values, outOfRange)
			return e.refuse(values[i], at+int64(i))
		}
		if i := e.pack(dst[done/groupValues*e.groupBytes:], b); i >= 0 {
			return e.overflow(values[i:][:groupValues/e.groupBlocks], at+int64(i))
		}
	}
	return nil
}

// pad returns the values as a whole batch.
func (b *batch) pad(values []float32) *[batchValues]float32 {
	if len(values) == batchValues {
		return (*[batchValues]float32)(values)
	}
	clear(b.padded[copy(b.padded[:], values):])
	return &b.padded
}

// gatherImportance returns the importance of n values, from value number at.
func (e *Encoder) gatherImportance(b *batch, at int64, n int) *[batchValues]float32 {
	for done := 0; done < n; {
		next := at + int64(done)
		columns := e.importance[next/e.matrix*e.row:][next%e.row : e.row]
		if done == 0 && len(columns) >= batchValues {
			return (*[batchValues]float32)(columns)
		}
		done += copy(b.importance[done:n], columns)
	}
	return &b.importance
}

// pack stores as much of the batch as dst has room for. It returns -1, or the
// position in the batch of a block whose factor is not finite.
func (e *Encoder) pack(dst []byte, b *batch) int {
	for i := 0; i < lanes && len(dst) > 0; i++ {
		f := &b.fits[i]
		if j := slices.IndexFunc(f.factors[:e.groupBlocks], factor.overflowed); j >= 0 {
			return i*groupValues + j*groupValues/e.groupBlocks
		}
		if len(dst) < e.groupBytes {
			e.format.pack(b.packed[:], f)
			copy(dst, b.packed[:])
			break
		}
		e.format.pack(dst, f)
		dst = dst[e.groupBytes:]
	}
	return -1
}

// refuse explains why value number at, v, cannot be stored.
func (e *Encoder) refuse(v float32, at int64) error {
	cause := "too large for " + string(e.dtype) + "; store this tensor as F32 or BF16"
	if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
		cause = "not a number that can be quantized; the source is damaged, or its training diverged"
	}
	return fmt.Errorf("row %d, column %d holds %g, which is %s", at/e.row, at%e.row, v, cause)
}

// overflow explains why the block at value number at has no finite factor.
func (e *Encoder) overflow(block []float32, at int64) error {
	peak := extreme(block)
	if e.importance != nil && half(peak).IsFinite() {
		return fmt.Errorf("row %d, column %d: the importance matrix makes the %s scale of this block overflow; make the matrix again, or quantize without it",
			at/e.row, at%e.row, e.dtype)
	}
	return e.refuse(peak, at+int64(slices.Index(block, peak)))
}

// rowPowers yields the mean square of the row of each small block in turn.
type rowPowers struct {
	values []float32 // the rows that are not yet begun
	row    int
	left   int // values of the present row
	power  float32
}

// fill sets the powers of the next n values.
func (r *rowPowers) fill(b *batch, n int) {
	for i := range n / smallValues {
		if r.left == 0 {
			r.power, r.left, r.values = meanSquare(r.values[:r.row]), r.row, r.values[r.row:]
		}
		b.rowPower[i/smallBlocks][i%smallBlocks] = r.power
		r.left -= smallValues
	}
}

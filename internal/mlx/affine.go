package mlx

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/decant/decant/internal/floats"
	"github.com/decant/decant/internal/scratch"
	"github.com/decant/decant/tensor"
)

// groupSize values share a scale and a bias: each is scale·code + bias.
const groupSize = 64

var errNotFinite = errors.New("it holds a NaN, an Inf or a range too wide for float32, which cannot be quantized")

// fit returns a group's scale and bias. The order of operations is that of
// mx.quantize on a CPU, and is the specification. The value furthest from zero
// gets code 0, and the scale is adjusted so that zero is exact too.
func fit(group *[groupSize]float32, bits int) (scale, bias float32, err error) {
	low, high := extremes(group)
	scale = max((high-low)/float32(int(1)<<bits-1), 1e-7)
	if !(scale <= math.MaxFloat32) {
		return 0, 0, errNotFinite
	}
	edge := low
	if math.Abs(float64(low)) <= math.Abs(float64(high)) {
		edge, scale = high, -scale
	}
	steps := float32(math.RoundToEven(float64(edge / scale)))
	if steps == 0 {
		return scale, 0, nil
	}
	return edge / steps, edge, nil
}

// extremes compares floats as integers, which needs no branches, and puts NaNs
// beyond the infinities.
func extremes(group *[groupSize]float32) (low, high float32) {
	// flip is its own inverse, and reverses the order of negative floats.
	flip := func(bits int32) int32 { return bits ^ int32(uint32(bits>>31)>>1) }
	least, most := int32(math.MaxInt32), int32(math.MinInt32)
	for i := 0; i < groupSize; i += 2 {
		a, b := flip(int32(math.Float32bits(group[i]))), flip(int32(math.Float32bits(group[i+1])))
		least, most = min(least, min(a, b)), max(most, max(a, b))
	}
	return math.Float32frombits(uint32(flip(least))), math.Float32frombits(uint32(flip(most)))
}

// codes encodes a layer's "weight": its codes, the first in the lowest bits.
type codes struct{ bits int }

func (c codes) Unit() (values, bytes int64) { return groupSize, int64(groupSize * c.bits / 8) }

func (c codes) Encode(dst []byte, src []float32, _ int64) error {
	// Adding 1.5·2²³ rounds to an even integer, which is left in the low bits.
	const rounder, rounderBits = 0x1.8p23, 0x4b400000
	top, bits := int32(1)<<c.bits-1, uint(c.bits)%32
	for group := range slices.Chunk(src, groupSize) {
		scale, bias, err := fit((*[groupSize]float32)(group), c.bits)
		if err != nil {
			return err
		}
		for values := range slices.Chunk(group, 32/c.bits) {
			var word uint32
			for _, v := range slices.Backward(values) {
				code := int32(math.Float32bits((v-bias)/scale+rounder)) - rounderBits
				word = word<<bits | uint32(min(max(code, 0), top))
			}
			binary.LittleEndian.PutUint32(dst, word)
			dst = dst[4:]
		}
	}
	return nil
}

// factors encodes a layer's "scales" or its "biases".
type factors struct {
	bits   int
	dtype  tensor.DType
	biases bool
}

func (f factors) Unit() (values, bytes int64) { return groupSize, f.dtype.Size(1) }

func (f factors) Encode(dst []byte, src []float32, _ int64) error {
	values, buffer := scratch.Floats(int64(len(src) / groupSize))
	defer buffer.Release()
	for i := range values {
		scale, bias, err := fit((*[groupSize]float32)(src[i*groupSize:]), f.bits)
		if err != nil {
			return err
		}
		if values[i] = scale; f.biases {
			values[i] = bias
		}
	}
	return floats.Narrow(dst, values, f.dtype)
}

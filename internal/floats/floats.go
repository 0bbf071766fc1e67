// Package floats converts between float32 and the other floating-point types.
package floats

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/x448/float16"

	"github.com/decant/decant/tensor"
)

// Widen fills dst with the values that src holds as the given type.
func Widen(dst []float32, src []byte, from tensor.DType) error {
	le := binary.LittleEndian
	for i := range dst {
		switch from {
		case tensor.F32:
			dst[i] = math.Float32frombits(le.Uint32(src[4*i:]))
		case tensor.BF16:
			dst[i] = math.Float32frombits(uint32(le.Uint16(src[2*i:])) << 16)
		case tensor.F16:
			dst[i] = float16.Frombits(le.Uint16(src[2*i:])).Float32()
		default:
			return fmt.Errorf("%s values cannot be read as float32", from)
		}
	}
	return nil
}

// Narrow stores src in dst as F32, F16 or BF16, rounding to nearest even.
func Narrow(dst []byte, src []float32, to tensor.DType) error {
	le := binary.LittleEndian
	for i, v := range src {
		bits := math.Float32bits(v)
		switch to {
		case tensor.F32:
			le.PutUint32(dst[4*i:], bits)
		case tensor.BF16:
			le.PutUint16(dst[2*i:], uint16((bits+0x7fff+bits>>16&1)>>16))
		case tensor.F16:
			le.PutUint16(dst[2*i:], float16.Fromfloat32(v).Bits())
		default:
			return fmt.Errorf("float32 values cannot be stored as %s", to)
		}
	}
	return nil
}

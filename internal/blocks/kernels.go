//go:build (amd64 || arm64) && !purego

package blocks

import (
	"math"
	"slices"

	"github.com/decant/decant/tensor"
)

// A vector has one word of each group of a batch.
type vector [lanes]float32

func vectorFitter(t tensor.DType, weighted bool) fitter {
	kernel, byRow := vectorKernels[t][0], formats[t].byRow
	if weighted {
		kernel = vectorKernels[t][1]
	}
	return func(b *batch, x, importance *[batchValues]float32) bool {
		var peaks [lanes]uint32
		transposeValues(&b.tile.x, x, &peaks)
		if slices.Max(peaks[:]) >= math.Float32bits(valueLimit) {
			return false
		}
		if weighted {
			transposeValues(&b.tile.importance, importance, &peaks)
		}
		if weighted && byRow {
			for lane := range b.rowPower {
				for j, power := range b.rowPower[lane] {
					b.tile.rowPower[j][lane] = power
				}
			}
		}
		kernel(&b.tile)
		transposeFits(&b.fits, &b.tile.fit)
		return true
	}
}

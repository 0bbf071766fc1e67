package main

import (
	"fmt"
	"strings"

	"github.com/decant/decant/internal/_gen/simd"
)

const (
	groupValues = 256
	smallValues = 32
	smallBlocks = groupValues / smallValues

	// A fit in 32-bit words: codes, scales, minimums, factors.
	fitWords = 64 + 4 + 4 + 8

	scratchVectors = 3 * groupValues
)

var first = simd.Fixed(0)

// A kernel fits one group in each lane. Its only parameter is a tile, whose
// arrays are transposed: x[i] is value i of every group.
type kernel struct {
	*simd.Func
	x, w, rowPower               array // w starts as the importance
	codes, scales, mins, factors array
	weighted                     bool

	free array // the rest of the scratch
}

const tileDeclaration = `// A tile is a batch, transposed: element i of an array belongs to group i.
type tile struct {
	x, importance [%d]vector // The kernels overwrite the importance.
	_ [%d]vector // scratch
	rowPower [%d]vector
	fit [%d]vector
}
`

func newKernel(m simd.Machine, name string, weighted bool) *kernel {
	k := &kernel{Func: m.Func(name, "t *tile"), weighted: weighted}
	k.free = k.Array("t", 2*groupValues+scratchVectors+smallBlocks+fitWords)
	k.x, k.w = k.scratch(groupValues), k.scratch(groupValues)
	scratch := k.scratch(scratchVectors)
	k.rowPower = k.scratch(smallBlocks)
	k.codes, k.scales, k.mins, k.factors = k.scratch(64), k.scratch(4), k.scratch(4), k.scratch(smallBlocks)
	k.free = scratch
	return k
}

// scratch sets n vectors aside.
func (k *kernel) scratch(n int) array {
	if n > k.free.Len {
		panic(k.Name + " is out of scratch")
	}
	taken := k.free.Slice(0, n)
	k.free = k.free.Slice(n, k.free.Len-n)
	return taken
}

// reserve sets n vectors aside for each of the arrays.
func (k *kernel) reserve(n int, arrays ...*array) {
	for _, a := range arrays {
		*a = k.scratch(n)
	}
}

// types lists the fitters by the names of their constants in package tensor.
var types = []struct {
	name string
	fit  func(*kernel)
}{
	{"Q4_0", fitCentred(8)}, {"Q5_0", fitCentred(16)}, {"Q4_1", fitShifted(15)}, {"Q5_1", fitShifted(31)},
	{"Q8_0", fitQ80}, {"IQ4NL", fitIQ4NL}, {"IQ4XS", fitIQ4XS},
	{"Q2K", fitQ2K}, {"Q3K", fitQ3K}, {"Q4K", fitQ4K}, {"Q5K", fitQ5K}, {"Q6K", fitQ6K},
}

// kernelNames returns the name of a type's plain kernel and, if it has one, of its weighted one.
func kernelNames(dtype string) []string {
	name := "fit" + strings.ReplaceAll(dtype, "_", "")
	if dtype == "Q8_0" {
		return []string{name + "Plain"}
	}
	return []string{name + "Plain", name + "Weighted"}
}

func blockKernels(m simd.Machine) []*simd.Func {
	funcs := []*simd.Func{transposeValues(m), transposeFits(m)}
	for _, t := range types {
		for i, name := range kernelNames(t.name) {
			k := newKernel(m, name, i > 0)
			t.fit(k)
			funcs = append(funcs, k.Func)
		}
	}
	return funcs
}

func blockDeclarations() string {
	var text strings.Builder
	fmt.Fprintln(&text, `import "github.com/decant/decant/tensor"`)
	fmt.Fprintf(&text, tileDeclaration, groupValues, scratchVectors, smallBlocks, fitWords)
	fmt.Fprintln(&text, "\n// vectorKernels holds each type's kernels: without importance, and with it.")
	fmt.Fprintln(&text, "var vectorKernels = map[tensor.DType][2]func(*tile){")
	for _, t := range types {
		fmt.Fprintf(&text, "tensor.%s: {%s},\n", t.name, strings.Join(kernelNames(t.name), ", "))
	}
	return text.String() + "}\n"
}

// transposeValues also stores the bits of each group's greatest magnitude in peaks.
func transposeValues(m simd.Machine) *simd.Func {
	f := m.Func("transposeValues", "dst *[groupValues]vector", "src *[batchValues]float32", "peaks *[lanes]uint32")
	dst, src, peak := f.Array("dst", groupValues), f.Strided("src", groupValues/4, 16), f.Int(0).Load()
	f.For(src.Len, func(i index) {
		for n, v := range src.At(i).Gather(4 * groupValues) {
			dst.Part(i, 4).At(simd.Fixed(n)).Set(v)
			peak.Raise(v.Abs())
		}
	})
	f.Array("peaks", 1).At(first).Set(peak)
	return f
}

func transposeFits(m simd.Machine) *simd.Func {
	f := m.Func("transposeFits", "dst *[lanes]fit", fmt.Sprintf("src *[%d]vector", fitWords))
	dst, src := f.Strided("dst", fitWords/4, 16), f.Array("src", fitWords)
	f.For(dst.Len, func(i index) { dst.At(i).Scatter(4*fitWords, four(src.Part(i, 4), vec.Load)) })
	return f
}

// four returns what each of the four elements of a becomes.
func four(a array, convert func(vec) vec) (v [4]vec) {
	for i := range v {
		v[i] = convert(a.At(simd.Fixed(i)))
	}
	return v
}

// storeBytes sets the bytes of dst to what the elements of src become: integers from -128 to 127.
func (k *kernel) storeBytes(dst, src array, convert func(vec) vec) {
	k.For(src.Len/4, func(i index) { dst.At(i).Set(simd.JoinBytes(four(src.Part(i, 4), convert))) })
}

// storeCodes gives coder each sub-block of the given size in turn, and stores
// what the function that it returns makes of each value.
func (k *kernel) storeCodes(size int, coder func(j index) func(x vec) vec) {
	k.Comment("Choose the codes.")
	k.For(groupValues/size, func(j index) { k.storeBytes(k.codes.Part(j, size/4), k.x.Part(j, size), coder(j)) })
}

// storeScale sets factor j to a scale alone, and returns the scale as stored.
func (k *kernel) storeScale(j index, scale vec) vec {
	half := scale.Half()
	k.factors.At(j).Set(half.Extend())
	return half.Float()
}

func (k *kernel) storeFactor(j index, scale, minimum vec) {
	k.factors.At(j).Set(scale.Half().Extend().Or(minimum.Half().Extend().ShiftLeft(16)))
}

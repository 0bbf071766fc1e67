// Package scratch lends buffers, so that streaming allocates nothing once it
// is under way.
package scratch

import (
	"math/bits"
	"sync"
	"unsafe"
)

const smallest = 12 // 4 KiB

// One pool for each power of two.
var pools [64]sync.Pool

// A Buffer is memory on loan, aligned for any numeric type. Its contents are
// whatever the last borrower left.
type Buffer struct {
	memory []byte
	pool   *sync.Pool
}

// Bytes borrows n bytes until the Buffer is released.
func Bytes(n int64) ([]byte, *Buffer) {
	class := max(bits.Len64(uint64(max(n, 1)-1)), smallest)
	b, ok := pools[class].Get().(*Buffer)
	if !ok {
		b = &Buffer{memory: make([]byte, 1<<class), pool: &pools[class]}
	}
	return b.memory[:n], b
}

// Floats borrows n values until the Buffer is released.
func Floats(n int64) ([]float32, *Buffer) {
	memory, b := Bytes(4 * n)
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(memory))), n), b
}

// Release ends the loan.
func (b *Buffer) Release() { b.pool.Put(b) }

package transport

import (
	"math/bits"
	"sync"
)

// A Buffer is pooled memory, aligned for any number.
type Buffer struct{ Bytes []byte }

// There are four sizes of buffer to each doubling, so at most a fifth of one is unused.
var bufferPools [4 * 64]sync.Pool

// sizeClass returns the pool for buffers of n bytes, and the capacity of those.
func sizeClass(n int) (class, capacity int) {
	last := uint(max(n, 64) - 1)
	shift := bits.Len(last) - 3
	steps := int(last>>shift) + 1 // 5 to 8
	return 4*shift + steps - 5, steps << shift
}

// Footprint returns the memory that a buffer of n bytes takes.
func Footprint(n int) int {
	_, capacity := sizeClass(n)
	return capacity
}

// GetBuffer returns n bytes of unspecified content.
func GetBuffer(n int) *Buffer {
	class, capacity := sizeClass(n)
	b, ok := bufferPools[class].Get().(*Buffer)
	if !ok {
		b = &Buffer{make([]byte, capacity)}
	}
	b.Bytes = b.Bytes[:n]
	return b
}

// CopyOf returns a buffer that holds data.
func CopyOf(data []byte) *Buffer {
	b := GetBuffer(len(data))
	copy(b.Bytes, data)
	return b
}

// Trim returns b, or releases it and returns a copy if that takes less memory.
func (b *Buffer) Trim() *Buffer {
	if cap(b.Bytes) <= Footprint(len(b.Bytes)) {
		return b
	}
	defer b.Release()
	return CopyOf(b.Bytes)
}

// Release returns the buffer to its pool.
func (b *Buffer) Release() {
	class, _ := sizeClass(cap(b.Bytes))
	bufferPools[class].Put(b)
}

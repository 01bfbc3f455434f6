package transport

import (
	"math/bits"
	"sync"
)

// A Buffer is pooled memory, aligned for any number.
type Buffer struct{ Bytes []byte }

// bufferPools[c] holds buffers of 1<<c bytes.
var bufferPools [64]sync.Pool

// GetBuffer returns n bytes of unspecified content.
func GetBuffer(n int) *Buffer {
	class := bits.Len(uint(max(n, 64) - 1))
	b, ok := bufferPools[class].Get().(*Buffer)
	if !ok {
		b = &Buffer{make([]byte, 1<<class)}
	}
	b.Bytes = b.Bytes[:n]
	return b
}

// Release returns the buffer to its pool.
func (b *Buffer) Release() { bufferPools[bits.Len(uint(cap(b.Bytes)-1))].Put(b) }

package collectives

import (
	"math/bits"
	"sync"
)

// A buffer is pooled scratch memory, aligned for any number.
type buffer struct{ bytes []byte }

// bufferPools[c] holds buffers of 1<<c bytes.
var bufferPools [64]sync.Pool

// getBuffer returns n bytes of unspecified content.
func getBuffer(n int) *buffer {
	class := bits.Len(uint(max(n, 64) - 1))
	b, ok := bufferPools[class].Get().(*buffer)
	if !ok {
		b = &buffer{make([]byte, 1<<class)}
	}
	b.bytes = b.bytes[:n]
	return b
}

func (b *buffer) release() { bufferPools[bits.Len(uint(cap(b.bytes)-1))].Put(b) }

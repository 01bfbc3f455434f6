package cpu

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

const hugePageBytes = 2 << 20

// A pool is one thread's spare tiles. They lie in huge pages, because kernels
// read all over a tile, and a wide one outgrows the TLB.
type pool[T sparse.Float] struct {
	length int // of each tile's data
	spare  []*tile[T]
}

// fit makes sure that the tiles to come hold width neurons.
func (p *pool[T]) fit(width int) {
	if n := slotAt[T](width); n > p.length {
		*p = pool[T]{length: n}
	}
}

func (p *pool[T]) get() *tile[T] {
	if len(p.spare) == 0 {
		for slab := raw.Slice[T](hugePages(p.length * raw.Size[T]())); len(slab) >= p.length; slab = slab[p.length:] {
			p.put(&tile[T]{data: slab[:p.length:p.length]})
		}
	}
	last := len(p.spare) - 1
	t := p.spare[last]
	p.spare = p.spare[:last]
	return t
}

func (p *pool[T]) put(t *tile[T]) { p.spare = append(p.spare, t) }

// hugePages returns at least n zero bytes, as whole huge pages.
func hugePages(n int) []byte {
	n = (n + hugePageBytes - 1) &^ (hugePageBytes - 1)
	b := make([]byte, n+hugePageBytes)
	b = b[-uintptr(unsafe.Pointer(&b[0]))%hugePageBytes:][:n]
	// Both are only advice. The second gives back any small pages that the
	// heap had already put here, so that the next touch brings a huge one.
	_ = unix.Madvise(b, unix.MADV_HUGEPAGE)
	_ = unix.Madvise(b, unix.MADV_DONTNEED)
	return b
}

package cpu

import (
	"sync"

	"github.com/millrace-hpc/millrace/internal/hugepage"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

// An arena deals out zeroed memory in huge pages, because kernels read all over
// a tile, and a wide one outgrows the TLB. The garbage collector frees a slab
// once nothing in it is used.
type arena struct {
	mu   sync.Mutex // guards slab
	slab []byte
}

// allocate returns n numbers that start on a slot boundary.
func allocate[N raw.Number](a *arena, n int) []N {
	bytes := (n*raw.Size[N]() + slotBytes - 1) &^ (slotBytes - 1)
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.slab) < bytes {
		// A slab holds several such arrays, so that its unused end wastes little.
		a.slab = hugepage.Whole(max(bytes, min(8*bytes, 64<<20)))
	}
	taken := raw.Slice[N](a.slab[:bytes])[:n:n]
	a.slab = a.slab[bytes:]
	return taken
}

// A pool is one thread's spare tiles.
type pool[T sparse.Float] struct {
	memory arena
	length int // of each tile's data
	spare  []*tile[T]
	square []T
}

// fit makes sure that the tiles to come hold width neurons.
func (p *pool[T]) fit(width int) {
	// Rows are transposed in whole squares, which may reach past the last neuron.
	if n := slotAt[T](width + runNeurons); n > p.length {
		p.length, p.spare, p.square = n, nil, allocate[T](&p.memory, lanes[T]()*lanes[T]())
	}
}

func (p *pool[T]) get() *tile[T] {
	last := len(p.spare) - 1
	if last < 0 {
		return &tile[T]{data: allocate[T](&p.memory, p.length), square: p.square}
	}
	t := p.spare[last]
	p.spare = p.spare[:last]
	return t
}

func (p *pool[T]) put(t *tile[T]) { p.spare = append(p.spare, t) }

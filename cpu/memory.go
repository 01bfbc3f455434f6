package cpu

import (
	"sync"

	"github.com/millrace-hpc/millrace/internal/memory/hugepage"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

// An arena deals out zeroed memory in huge pages, because kernels read all over
// a tile, and a wide one outgrows the TLB. The garbage collector frees a slab
// once nothing in it is used.
type arena struct {
	mu    sync.Mutex // guards the fields below
	slab  []byte
	dealt int
	// tiles says that its arrays are read all over, and not from start to end.
	tiles bool
}

// A huge page is resident as a whole, so an arena's first bytes come from one that all
// share. A process may have a thousand devices, with a few small layers each.
var shared arena

const (
	sharedBytes = hugepage.Bytes / 2
	// Only the first slabs of weights are whole huge pages, since aligning one takes another
	// from the heap. Later ones are long enough that the small pages at their ends don't matter.
	alignedBytes = 4 * hugepage.Bytes
	mostSlab     = 64 << 20
)

// allocate returns n numbers that start on a slot boundary.
func allocate[N raw.Number](a *arena, n int) []N {
	bytes := (n*raw.Size[N]() + slotBytes - 1) &^ (slotBytes - 1)
	return raw.Slice[N](a.take(bytes))[:n:n]
}

func (a *arena) take(bytes int) []byte {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.dealt += bytes; a != &shared && a.dealt <= sharedBytes {
		return shared.take(bytes)
	}
	// A slab holds several arrays, so that its unused end wastes little.
	switch {
	case len(a.slab) >= bytes:
	case a.tiles:
		a.slab = hugepage.Whole(max(bytes, min(a.dealt, mostSlab/2)))
	case a.dealt <= alignedBytes:
		a.slab = hugepage.Whole(max(bytes, min(a.dealt, alignedBytes/2)))
	case bytes >= hugepage.Bytes:
		return hugepage.Untouched(bytes)
	default:
		a.slab = hugepage.Untouched(min(max(alignedBytes, 12*bytes, a.dealt/32), mostSlab))
	}
	taken := a.slab[:bytes]
	a.slab = a.slab[bytes:]
	return taken
}

// A pool is one thread's spare tiles, and the rest of its memory.
type pool[T sparse.Float] struct {
	memory arena
	length int // of each tile's data
	spare  []*tile[T]
	work   workspace[T]
	// found has the entries of a tile's rows, once the row kernel has needed them.
	found entries[T]
}

// A workspace is what a thread needs to compute a part of a product, its own or another thread's.
type workspace[T sparse.Float] struct {
	// live is made non-zero in each lane where an output neuron is.
	live [maxLanes]T
	// square is for transposing, and sums for one row's sums in the row kernel.
	square, sums []T
}

// fit makes sure that the tiles to come hold width neurons.
func (p *pool[T]) fit(width int) {
	// Rows are transposed in whole squares, which may reach past the last neuron.
	if n := slotAt[T](width + runNeurons); n > p.length {
		p.memory.tiles = true
		p.length, p.spare, p.work.square = n, nil, allocate[T](&p.memory, lanes[T]()*lanes[T]())
	}
}

// get returns a tile whose neurons are in order.
func (p *pool[T]) get() *tile[T] {
	last := len(p.spare) - 1
	if last < 0 {
		return &tile[T]{data: allocate[T](&p.memory, p.length)}
	}
	t := p.spare[last]
	p.spare, t.placement = p.spare[:last], nil
	return t
}

// put keeps a tile, unless the tiles have grown since it was made.
func (p *pool[T]) put(t *tile[T]) {
	if len(t.data) == p.length {
		p.spare = append(p.spare, t)
	}
}

//go:build cuda

package gpu

import (
	"github.com/millrace-hpc/millrace/gpu/internal/driver"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/sparse"
)

// The buffers of a workspace.
const (
	// These hold the numbered buffers of a program's blocks. Rows in the host's form leave
	// from one that the last layer did not write. Those after the first two are needed only by
	// residual blocks and graphs.
	front, back = 0, 1
	// Rows in the host's form arrive here, or in back if memory is short.
	inbox = program.MostBuffers + iota - 1
	// This is a roster that has only a count: that of the slice of rows that last arrived.
	sliceRoster
	// Streamed layers take turns in these.
	slot0
	slot1
	// These serve the dropping of dead rows (see pack.cuh): which input row is at each
	// place, a bit for each live row, and the moves that fill the holes.
	roster
	masks
	moves

	bufferCount
)

// needs are the bytes of each buffer.
type needs [bufferCount]int

// tileNeeds returns the needs of running tiles through layers that are at most
// widest neurons wide, and whose streamed images are at most slot bytes. buffers is
// how many their blocks need.
func tileNeeds[T sparse.Float](tiles, widest, slot, buffers int) needs {
	rows, activations := tiles*tileRows[T](), tiles*widest*lineBytes
	n := needs{
		slot0: slot, slot1: slot,
		roster:      4 * (rosterHead + rows),
		sliceRoster: 4,
		masks:       4 * tiles,
		moves:       8 * (rows / 2), // each pairs a dead row with a live one
	}
	for i := range max(buffers, 2) {
		n[front+i] = activations
	}
	return n
}

func (n needs) footprint() (total int) {
	for _, bytes := range n {
		total += driver.Footprint(bytes)
	}
	return total
}

// A workspace is the device memory in which one job runs.
type workspace struct {
	sizes   needs
	buffers [bufferCount]driver.Pointer
}

// reserve meets the needs. Allocating is slow, so it keeps buffers that are
// larger than needed, as long as the whole stays within limit.
func (w *workspace) reserve(c *driver.Calls, need needs, limit int) {
	roomy := need
	for i, bytes := range w.sizes {
		roomy[i] = max(roomy[i], bytes)
	}
	if roomy.footprint() <= limit {
		need = roomy
	}
	w.resize(c, need)
}

func (w *workspace) resize(c *driver.Calls, sizes needs) {
	for i, bytes := range sizes {
		if bytes != w.sizes[i] {
			c.Free(&w.buffers[i])
			w.sizes[i] = 0
		}
	}
	for i, bytes := range sizes {
		if bytes != w.sizes[i] {
			if w.buffers[i] = c.Alloc(bytes); c.OK() {
				w.sizes[i] = bytes
			}
		}
	}
}

// arg returns a buffer as a kernel's argument.
func (w *workspace) arg(buffer int) uint64 { return uint64(w.buffers[buffer]) }

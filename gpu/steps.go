//go:build cuda

package gpu

import (
	"math"

	"github.com/millrace-hpc/millrace/gpu/internal/driver"
	"github.com/millrace-hpc/millrace/sparse"
)

// A window is the tiles that kernels are to work on: all of a piece, or a slice of it.
type window struct {
	first  int    // tile
	tiles  int    // at least as many as there are, to size grids by
	roster uint64 // where kernels find the number of rows
}

// at returns the window's place in a buffer of the given width, as a kernel's argument.
func (e *executor[T]) at(w window, buffer, width int) uint64 {
	return e.arg(buffer) + uint64(w.first*width*lineBytes)
}

// finishes reports whether a layer needs the kernel of that name.
func (s *stop) finishes() bool { return s.activation != sparse.ReLU || s.sums }

// addLayer adds the launches of a layer, whose image is at m.
func (e *executor[T]) addLayer(w window, s *stop, m driver.Pointer) {
	// If a pack follows, the layer's last kernel marks the live rows.
	marks := func(last bool) uint64 {
		if !s.packs || !last {
			return 0
		}
		return e.arg(masks) + uint64(4*w.first)
	}
	normed, in, out := e.at(w, s.normed, s.in), e.at(w, s.scaled, s.in), e.at(w, s.to, s.out)
	at := func(offset int) uint64 { return uint64(m) + uint64(offset) }
	if s.layerNorm {
		e.add(e.kernels.layerNorm, w.tiles, e.at(w, s.from, s.in), normed, uint64(s.in), w.roster, s.epsilon)
	}
	if part := s.scaling; part.count > 0 {
		e.add(e.kernels.gather, w.tiles*ceilDiv(part.count, gatherThreads/gatherLanes), normed, in, uint64(s.in), uint64(s.in), w.roster, 0,
			bits(T(math.Inf(-1))), bits(T(math.Inf(1))), uint64(part.count), at(part.heads), at(part.source), at(part.weights))
	}

	multiply := func(k driver.Kernel, blocks int, part section) {
		if part.count > 0 {
			e.add(k, blocks, in, out, uint64(s.in), uint64(s.out), w.roster, marks(!s.finishes() && s.softmax == 0), s.lo, s.hi,
				uint64(part.count), at(part.heads), at(part.source), at(part.weights))
		}
	}
	multiply(e.kernels.block, ceilDiv(ceilDiv(w.tiles, stripeTiles)*s.panels.count, blockThreads/warpThreads), s.panels)
	multiply(s.gather, w.tiles*ceilDiv(s.neurons.count, s.gatherNeurons), s.neurons)

	// The steps that follow the product work in place.
	if s.finishes() {
		var addend uint64
		if s.sums {
			addend = e.at(w, s.entered, s.out)
		}
		e.add(e.kernels.finish, w.tiles*ceilDiv(s.out, finishNeurons),
			out, addend, uint64(s.out), w.roster, marks(s.softmax == 0), uint64(s.activation), s.slope, s.limit)
	}
	if s.softmax != 0 {
		e.add(e.kernels.softmax, w.tiles, out, uint64(s.out), w.roster, marks(true), uint64(s.softmax))
	}
}

// addPack adds the dropping of dead rows from a whole piece, if that follows the layer.
func (e *executor[T]) addPack(w window, s *stop) {
	if s.packs {
		e.add(e.kernels.planPack, 1, e.arg(roster), e.arg(masks), e.arg(moves))
		warps := ceilDiv(w.tiles*tileRows[T](), 2*warpThreads) * ceilDiv(s.out, packSpan)
		e.add(e.kernels.pack, ceilDiv(warps, packThreads/warpThreads), e.arg(s.to), uint64(s.out), e.arg(roster), e.arg(moves))
	}
}

// appendRows queues a copy of rows, in tiles, to follow the given number of rows in other
// tiles. owner is the context that has from, and scratch is needed if that is not this one's.
func (e *executor[T]) appendRows(c *driver.Calls, to driver.Pointer, after int, from driver.Pointer, owner *driver.Context, scratch driver.Pointer, rows, width int) {
	tileBytes := width * lineBytes
	bytes := ceilDiv(rows, tileRows[T]()) * tileBytes
	if after%tileRows[T]() == 0 {
		c.Copy(e.stream, to+driver.Pointer(after/tileRows[T]()*tileBytes), from, owner, bytes)
		return
	}
	if scratch != 0 {
		c.Copy(e.stream, scratch, from, owner, bytes)
		from = scratch
	}
	e.add(e.kernels.appendRows, ceilDiv(bytes/lineBytes*tileRows[T](), rowThreads), uint64(from), uint64(to), uint64(width), uint64(rows), uint64(after))
	e.flush(c)
}

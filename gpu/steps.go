//go:build cuda

package gpu

import (
	"github.com/millrace-hpc/millrace/gpu/internal/driver"
	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/internal/program"
)

// A window is the tiles that kernels are to work on: all of a piece, or a slice of it.
type window struct {
	first  int    // tile
	tiles  int    // at least as many as there are, to size grids by
	roster uint64 // where kernels find the number of rows
	// sparse, if not nil, has the rows that enter the layer, which are then in no tiles.
	sparse *csr
}

// A csr is sparse rows on the device, as kernels' arguments.
type csr struct{ rows, start, indices, values uint64 }

// at returns the window's place in a buffer of the given width, as a kernel's argument.
func (e *executor[T]) at(w window, buffer, width int) uint64 {
	return e.arg(buffer) + uint64(w.first*width*lineBytes)
}

// addLayer adds the launches of a layer, whose image is at m.
func (e *executor[T]) addLayer(w window, s *stop, m driver.Pointer) {
	if s.Graph {
		e.addGraph(w, s, m)
		return
	}
	for ops := s.ops; len(ops) > 0; {
		op := &ops[0]
		ops = ops[1:]
		src, dst := e.at(w, s.buffer(op.Src), op.In), e.at(w, s.buffer(op.Dst), op.Out)

		// One launch of the kernel finish does an activation and then a sum, either of which may be absent.
		var activation, addend uint64
		if isSum(op) {
			addend = src
		} else if op.Kind == program.Map {
			activation = uint64(op.Formula)
			if len(ops) > 0 && isSum(&ops[0]) {
				addend, ops = e.at(w, s.buffer(ops[0].Src), op.Out), ops[1:]
			}
		}
		var live uint64
		if len(ops) == 0 {
			live = e.liveRows(w, s)
		}
		if op.Kind == program.Map {
			e.add(e.kernels.finish, w.tiles*ceilDiv(op.Out, finishNeurons),
				dst, addend, uint64(op.Out), w.roster, live, activation, bits(T(op.P)), bits(T(op.Q)))
		} else {
			e.addFused(w, op, m, src, dst, live)
		}
	}
}

// liveRows returns where a layer's last kernel is to mark the live rows, or zero if no pack follows.
func (e *executor[T]) liveRows(w window, s *stop) uint64 {
	if !s.packs {
		return 0
	}
	return e.arg(masks) + uint64(4*w.first)
}

// addFused adds the launches of a product, a LayerNorm or a softmax.
func (e *executor[T]) addFused(w window, op *program.Op[*product], m driver.Pointer, src, dst, live uint64) {
	switch op.Kind {
	case program.Product:
		e.addProduct(w, op, m, src, dst, live)
	case program.Normalize:
		e.add(e.kernels.layerNorm, w.tiles, src, dst, uint64(op.In), w.roster, bits(T(op.P)))
	default:
		kind := uint64(softmaxProbabilities)
		if op.Formula == arith.LogSoftmax {
			kind = softmaxLogProbabilities
		}
		e.add(e.kernels.softmax, w.tiles, dst, uint64(op.Out), w.roster, live, kind)
	}
}

// addProduct adds the launches of a product, whose layer's image is at m.
func (e *executor[T]) addProduct(w window, op *program.Op[*product], m driver.Pointer, src, dst, live uint64) {
	p, lo, hi := op.Weights, bits(T(op.Lo)), bits(T(op.Hi))
	at := func(offset int) uint64 { return uint64(m) + uint64(offset) }
	if b, in := p.bySource, w.sparse; in != nil {
		e.add(e.kernels.sparseRows, w.tiles*tileRows[T]()/sparseRows*b.spans, dst, uint64(op.In), uint64(op.Out), live, lo, hi,
			at(b.lists), at(b.edges), at(b.bias), in.rows, in.start, in.indices, in.values, e.arg(roster))
		return
	}
	multiply := func(k driver.Kernel, blocks int, part section) {
		e.add(k, blocks, src, dst, uint64(op.In), uint64(op.Out), w.roster, live, lo, hi,
			uint64(part.count), at(part.heads), at(part.source), at(part.weights))
	}
	if p.panels.count > 0 {
		multiply(e.kernels.block, ceilDiv(ceilDiv(w.tiles, stripeTiles)*p.panels.count, blockThreads/warpThreads), p.panels)
	}
	if p.neurons.count > 0 {
		multiply(p.gather, w.tiles*ceilDiv(p.neurons.count, p.gatherNeurons), p.neurons)
	}
}

func isSum(op *program.Op[*product]) bool { return op.Kind == program.Map && op.Formula == arith.Add }

// addPack adds the dropping of dead rows from a whole piece, if that follows the layer.
func (e *executor[T]) addPack(w window, s *stop) {
	if s.packs {
		e.add(e.kernels.planPack, 1, e.arg(roster), e.arg(masks), e.arg(moves))
		warps := ceilDiv(w.tiles*tileRows[T](), 2*warpThreads) * ceilDiv(s.Out, packSpan)
		e.add(e.kernels.pack, ceilDiv(warps, packThreads/warpThreads), e.arg(s.result()), uint64(s.Out), e.arg(roster), e.arg(moves))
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

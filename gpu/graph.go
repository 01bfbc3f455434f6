//go:build cuda

package gpu

import (
	"math"

	"github.com/millrace-hpc/millrace/gpu/internal/driver"
	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

// These mirror graph.cuh.
const (
	topThreads   = 512
	indexThreads = 128
	lookupSpan   = 32
	noFormula    = math.MaxUint32
)

// joinOf returns the Join that does what a reduction's or a scatter's formula does.
func joinOf(f arith.Formula) uint64 {
	const replace, add, multiply, maximum, minimum, addSquare = 0, 1, 2, 3, 4, 5
	switch f {
	case arith.Add, arith.Sum:
		return add
	case arith.Multiply, arith.Product:
		return multiply
	case arith.Maximum, arith.Largest:
		return maximum
	case arith.Minimum:
		return minimum
	case arith.SumSquares:
		return addSquare
	default:
		return replace
	}
}

func flag(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// addTable appends the rows of a look-up's table, as compressed lists.
func addTable[T sparse.Float](to *image, m *layout.Matrix) section {
	weights := make([]T, m.Edges())
	for k, weight := range m.Weight {
		weights[k] = T(weight)
	}
	return section{m.Out, to.add(raw.Bytes(m.Start)), to.add(raw.Bytes(m.Source)), to.add(raw.Bytes(weights))}
}

// addGraph is addLayer for a graph.
func (e *executor[T]) addGraph(w window, s *stop, m driver.Pointer) {
	for i := range s.ops {
		op := &s.ops[i]
		var live uint64
		if i == len(s.ops)-1 {
			live = e.liveRows(w, s)
		}
		src, dst := e.at(w, s.buffer(op.Src), op.In), e.at(w, s.buffer(op.Dst), op.Out)
		mapBlocks := w.tiles * ceilDiv(op.Out, finishNeurons)
		switch {
		case op.Kind == program.Map:
			e.add(e.kernels.mapFormula, mapBlocks, src, dst, uint64(op.Out), w.roster, live, uint64(op.Formula), flag(op.ReadsDst()), bits(T(op.P)), bits(T(op.Q)))
		case op.Kind >= program.Reduce:
			e.addByGroups(w, op, m, src, dst, e.at(w, s.buffer(op.Index), op.Indices()))
		default:
			e.addFused(w, op, m, src, dst, live)
		}
		if marks := op.Kind == program.Map || op.Kind == program.Product || op.Kind == program.Softmax; live != 0 && !marks {
			e.add(e.kernels.mapFormula, mapBlocks, dst, dst, uint64(op.Out), w.roster, live, noFormula, 0, 0, 0)
		}
	}
}

// addByGroups adds the launch of an operation that [program.ByGroups] defines.
func (e *executor[T]) addByGroups(w window, op *program.Op[*product], m driver.Pointer, src, dst, index uint64) {
	groups, out := w.tiles*op.Groups, op.Out/op.Groups
	add := func(k driver.Kernel, blocks int, more ...uint64) {
		e.add(k, blocks, append([]uint64{src, dst, uint64(op.Groups), uint64(op.In / op.Groups), w.roster}, more...)...)
	}
	switch perBlock := indexThreads / tileRows[T](); op.Kind {
	case program.Reduce:
		start, _ := op.Formula.Reduction()
		add(e.kernels.reduceGroups, groups, joinOf(op.Formula), bits(T(start)))
	case program.TopK:
		add(e.kernels.topK, groups, uint64(out))
	case program.Lookup:
		table, at := op.Weights.table, func(offset int) uint64 { return uint64(m) + uint64(offset) }
		add(e.kernels.lookUp, ceilDiv(groups*ceilDiv(out, lookupSpan), perBlock),
			index, uint64(out), uint64(table.count), at(table.heads), at(table.source), at(table.weights))
	default:
		add(e.kernels.followIndices, ceilDiv(groups, perBlock), index, uint64(out), flag(op.Kind == program.Scatter), joinOf(op.Formula))
	}
}

package cpu

import (
	"cmp"
	"context"
	"slices"

	"github.com/millrace-hpc/millrace/internal/ordered"
	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/sparse"
)

const (
	// partEdges is about the least work that is worth handing to another thread.
	partEdges = 1 << 16
	// A part fetches each of its strips into L1 once, and should use each source this
	// many times. To give every thread a part, it may make do with leastUses.
	goodUses, leastUses = 128, 24
)

// A product is a matrix of weights in the form that the kernels read.
type product[T sparse.Float] struct {
	edges int
	parts []part[T]
	table *table[T] // takes the place of both, for a look-up
}

// A part computes some output neurons of a product, and makes live non-zero in each lane
// where any of them is. A product's parts may run in any order, or at once.
type part[T sparse.Float] func(o *operands[T], live []T)

// operands are what a kernel needs, besides a part, to take the first span lanes of tile src into tile dst.
type operands[T sparse.Float] struct {
	kernels  *kernelSet[T]
	dst, src []T
	lo, hi   T
	span     int
}

func (d *device[T]) compile(m *layout.Matrix) (*product[T], error) {
	if m.Table {
		return &product[T]{table: packTable[T](&d.weights, m)}, nil
	}
	p := &product[T]{edges: m.Edges()}
	for part, err := range ordered.Run(context.Background(), slices.Values(d.packers(m))) {
		if err != nil {
			return nil, err
		}
		p.parts = append(p.parts, part)
	}
	if len(p.parts) > 1 && !worthSharing(m) {
		p.parts = []part[T]{inTurn(p.parts)}
	}
	return p, nil
}

// worthSharing reports whether a product's neurons take longer to compute than to pass
// between the caches of cores. An edge in a block takes much less time than another.
func worthSharing(m *layout.Matrix) bool {
	const leastEdges, blockEdgesPerEdge = 24, 4
	rest := m.RestEdges()
	return rest+(m.Edges()-rest)/blockEdgesPerEdge >= leastEdges*m.Out
}

// inTurn makes one part of several.
func inTurn[T sparse.Float](parts []part[T]) part[T] {
	return func(o *operands[T], live []T) {
		for _, part := range parts {
			part(o, live)
		}
	}
}

// packers cuts a matrix into parts, and returns a job that lays out each.
func (d *device[T]) packers(m *layout.Matrix) (jobs []ordered.Job[part[T]]) {
	var blocks [][]int32
	for _, block := range m.Blocks {
		blocks = slices.AppendSeq(blocks, slices.Chunk(block, blockPanel))
	}
	for _, groups := range cut(blocks, d.panelParts(m.Edges()-m.RestEdges())) {
		jobs = append(jobs, func() (part[T], error) {
			return pack[T](&d.weights, m.Matrix, groups, blockPanel, 1).block, nil
		})
	}

	if width := m.Strip(d.caches); width > 0 {
		for _, neurons := range cut(m.Rest, d.stripParts(m)) {
			jobs = append(jobs, func() (part[T], error) { return packStrips[T](&d.weights, m.Matrix, neurons, width).multiply, nil })
		}
		return jobs
	}
	for _, neurons := range cut(m.Rest, d.panelParts(m.RestEdges())) {
		jobs = append(jobs, func() (part[T], error) {
			// Neurons with as many edges as each other need the least padding.
			sorted := slices.Clone(neurons)
			slices.SortStableFunc(sorted, func(i, j int32) int { return cmp.Compare(m.Degree(j), m.Degree(i)) })
			groups := slices.Collect(slices.Chunk(sorted, gatherPanel))
			return pack[T](&d.weights, m.Matrix, groups, gatherPanel, gatherPanel).gather, nil
		})
	}
	return jobs
}

// panelParts returns how many parts to make of block or gather panels. With a few
// for each thread, one that joins late still has a share.
func (d *device[T]) panelParts(edges int) int { return max(min(edges/partEdges, 4*cap(d.threads)), 1) }

// stripParts returns how many parts to make of the neurons that are computed in strips.
func (d *device[T]) stripParts(m *layout.Matrix) int {
	edges, threads := m.RestEdges(), cap(d.threads)
	uses := edges / m.In
	// A part's sums must stay in L2 from strip to strip, beside the sources and the weights.
	fitting := 1 + len(m.Rest)*slotBytes/(d.caches.L2/3)
	parts := max(fitting, min(uses/goodUses, edges/partEdges))
	even := (parts + threads - 1) / threads * threads
	return max(parts, min(even, uses/leastUses, edges/partEdges))
}

// cut divides a list into at most n pieces of nearly equal length, none of them empty.
func cut[E any](list []E, n int) (pieces [][]E) {
	n = min(n, len(list))
	for i := range n {
		pieces = append(pieces, list[i*len(list)/n:(i+1)*len(list)/n])
	}
	return pieces
}

//go:build cuda

package gpu

import (
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

// These and the type edge mirror sparse.cuh, which explains them.
const (
	spanBytes  = 4096
	sparseRows = 8
)

type edge[T sparse.Float] struct {
	weight T
	neuron int32
}

// A bySource locates the weights of the kernel sparse_rows in an image.
type bySource struct {
	lists, edges, bias int // offsets in bytes
	spans              int
	// mostEntries is the non-zeros of an average row up to which that kernel is faster than tiles are.
	mostEntries float64
	timed       bool // and not only estimated
}

// addBySource appends a network's first layer again, for sparse inputs. It returns nil if the
// layer needs them in tiles, or if rows would have to be all but empty for this to be faster.
func addBySource[T sparse.Float](to *image, l *layout.Layer) *bySource {
	const (
		// An edge is estimated to cost this many times what it does in the kernel gather, and twice that of block.
		edgeCost     = 16
		leastEntries = 4
	)
	m := l.Ops[0].Weights
	if l.Ops[0].Kind != program.Product || m != l.Weights() || l.Residual > 0 || !ignoresZeroSigns[T](m) {
		return nil
	}
	span := spanBytes / raw.Size[T]()
	b := &bySource{spans: ceilDiv(m.Out, span)}
	// On average, a list leaves half a warp idle at its end. A row in tiles pays for each source too.
	perEntry := float64(m.Edges())/float64(m.In) + float64(b.spans*warpThreads/2)
	inTiles := float64(m.Edges()+m.RestEdges())/2 + float64(4*m.In)
	// The lists' offsets must not outweigh their edges.
	if b.mostEntries = inTiles / (edgeCost * perEntry); b.mostEntries < leastEntries || b.spans > 1 && b.spans*m.In > m.Edges() {
		return nil
	}

	// This is a counting sort. While edges are placed, lists[i+1] moves from the start of list i to its end.
	lists, edges, bias := make([]uint32, b.spans*m.In+2), make([]edge[T], m.Edges()), make([]T, m.Out)
	for j := range m.Out {
		sources, _ := m.Column(j)
		for _, source := range sources {
			lists[j/span*m.In+int(source)+2]++
		}
	}
	for i := range len(lists) - 1 {
		lists[i+1] += lists[i]
	}
	for j := range m.Out {
		sources, weights := m.Column(j)
		for k, source := range sources {
			next := &lists[j/span*m.In+int(source)+1]
			edges[*next] = edge[T]{T(weights[k]), int32(j % span)}
			*next++
		}
		bias[j] = T(m.BiasAt(j))
	}
	b.lists, b.edges, b.bias = to.add(structBytes(lists)), to.add(structBytes(edges)), to.add(raw.Bytes(bias))
	return b
}

// serves reports whether a piece should go through the kernel sparse_rows. b may be nil.
func (b *bySource) serves(p *piece) bool {
	return b != nil && len(p.start) > 0 && float64(p.start[len(p.ids)]) <= b.mostEntries*float64(len(p.ids))
}

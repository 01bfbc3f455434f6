package cpu

import (
	"cmp"
	"context"
	"slices"

	"github.com/millrace-hpc/millrace/internal/ordered"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/raw"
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
	// parts are in ascending order of their first neurons. They may run at once only if they are shared.
	parts  []part[T]
	shared bool
	// banded says that no part reaches beyond one [layout.Band].
	banded bool
	// The product finds its sources at from. If to is not nil, it leaves its neurons there, in the same tile.
	from, to *placement
	// reusable says that its layer could work in place, whether or not it does.
	reusable bool
	// bySource is nil unless the row kernel may serve the product.
	bySource *bySource[T]

	table *table[T] // takes the place of all that, for a look-up
}

// A part computes some output neurons of a product.
type part[T sparse.Float] struct {
	// first is a multiple of periodNeurons. The part's neurons are counted from it, so
	// that it can write to a tile which holds only some of the product's.
	first    int
	multiply func(o *operands[T], dst []T, work *workspace[T])
	// visit reads its weights back. The row kernel's parts have none.
	visit func(weightVisitor[T])
}

// A weightVisitor is told of each edge and each bias, in any order.
type weightVisitor[T sparse.Float] func(neuron, source int, weight T)

// biasSource stands for the source of a neuron's bias.
const biasSource = -1

// operands are what a kernel needs, besides a part, to take the first span lanes of tile src into tile dst.
type operands[T sparse.Float] struct {
	kernels  *kernelSet[T]
	dst, src []T
	// first is the output neuron with which dst begins.
	first  int
	lo, hi T
	span   int
	// rows, by lane, take the place of src for the row kernel.
	rows []row[T]
}

// compileLayer lays out the layer with an index. It works in place if it can, and the layer before it could
// too. A lone layer would lose more by putting its neurons back in order than it gains.
func (d *device[T]) compileLayer(index int, layer *layout.Layer) (_ *program.Layer[*product[T]], err error) {
	form := layout.OnCPU(layer, index, d.caches, raw.Size[T]())
	var at addresses
	if before := d.layers[index-1]; form.InPlace && before != nil && before.Out == layer.In {
		if p := before.Ops[0].Weights; p != nil && p.reusable {
			if p.to.extentOf(layer.In) <= form.Slots {
				at.from = p.to
			}
			at.to = at.from.after(layer.Ops[0].Weights.Reuse)
		}
	}
	compiled := program.Convert(layer, func(m *layout.Matrix) (p *product[T]) {
		if err == nil {
			p, err = d.compile(m, at)
		}
		return p
	})
	if err != nil {
		return nil, err
	}
	for i, plan := range form.BySource {
		if plan != nil {
			compiled.Ops[i].Weights.bySource = newBySource[T](*plan, &d.weights, true)
		}
	}
	if layout.InPlace(layer, d.caches) {
		compiled.Ops[0].Weights.reusable = true
	}
	return compiled, nil
}

func (d *device[T]) compile(m *layout.Matrix, at addresses) (*product[T], error) {
	if m.Table {
		return &product[T]{table: packTable[T](&d.weights, m)}, nil
	}
	p := &product[T]{edges: m.Edges(), shared: m.WorthSharing(), banded: at.to == nil && m.Banded(), from: at.from, to: at.to}
	bands := []neuronSet{{m.Ordered, m.Rest}}
	if p.banded {
		bands = bands[0].byBand(m.Out)
	}
	// Each band has its share of the parts.
	blockParts := (d.panelParts(m.Edges()-m.RestEdges())-1)/len(bands) + 1
	restParts := (d.restParts(m)-1)/len(bands) + 1
	strip := m.Strip(d.caches)
	var jobs []ordered.Job[part[T]]
	for i, band := range bands {
		at.first = i * layout.Band
		jobs = append(jobs, d.blockPackers(m, band.blocks, blockParts, at)...)
		jobs = append(jobs, d.restPackers(m, band.rest, restParts, strip, at)...)
	}
	for part, err := range ordered.Run(context.Background(), slices.Values(jobs)) {
		if err != nil {
			return nil, err
		}
		p.parts = append(p.parts, part)
	}
	return p, nil
}

// A neuronSet is some output neurons, sorted as in a [layout.Matrix].
type neuronSet struct {
	blocks [][]int32
	rest   []int32
}

// byBand divides all of a product's neurons among its bands.
func (s neuronSet) byBand(neurons int) []neuronSet {
	bands := make([]neuronSet, (neurons+layout.Band-1)/layout.Band)
	for _, block := range s.blocks {
		for i, piece := range layout.ByBand(block) {
			bands[i].blocks = append(bands[i].blocks, piece)
		}
	}
	for i, piece := range layout.ByBand(s.rest) {
		bands[i].rest = piece
	}
	return bands
}

// blockPackers cuts blocks into parts, and returns a job that lays out each.
func (d *device[T]) blockPackers(m *layout.Matrix, blocks [][]int32, parts int, at addresses) (jobs []ordered.Job[part[T]]) {
	var all [][]int32
	for _, block := range blocks {
		all = slices.AppendSeq(all, slices.Chunk(block, blockPanel))
	}
	for _, groups := range cut(all, parts) {
		jobs = append(jobs, func() (part[T], error) {
			p := pack[T](&d.weights, m.Matrix, groups, blockPanel, 1, at)
			return part[T]{at.first, p.block, p.visitBlock}, nil
		})
	}
	return jobs
}

// restPackers does the same for neurons that are in no block. They take strips of so many sources, unless that is zero.
func (d *device[T]) restPackers(m *layout.Matrix, rest []int32, parts, strip int, at addresses) (jobs []ordered.Job[part[T]]) {
	for _, neurons := range cut(rest, parts) {
		jobs = append(jobs, func() (part[T], error) {
			if strip > 0 {
				p := packStrips[T](&d.weights, m.Matrix, neurons, strip, at)
				return part[T]{at.first, p.multiply, p.visit}, nil
			}
			// Neurons with as many edges as each other need the least padding.
			sorted := slices.Clone(neurons)
			slices.SortStableFunc(sorted, func(i, j int32) int { return cmp.Compare(m.Degree(j), m.Degree(i)) })
			groups := slices.Collect(slices.Chunk(sorted, gatherPanel))
			p := pack[T](&d.weights, m.Matrix, groups, gatherPanel, gatherPanel, at)
			return part[T]{at.first, p.gather, p.visitGather}, nil
		})
	}
	return jobs
}

// visit reads back the weights of a product that does not work in place.
func (p *product[T]) visit(visit weightVisitor[T]) {
	for _, part := range p.parts {
		if part.first == 0 {
			part.visit(visit) // which saves a call for each edge
		} else {
			part.visit(func(neuron, source int, weight T) { visit(part.first+neuron, source, weight) })
		}
	}
}

// panelParts returns how many parts to make of block or gather panels. With a few
// for each thread, one that joins late still has a share.
func (d *device[T]) panelParts(edges int) int { return max(min(edges/partEdges, 4*cap(d.threads)), 1) }

// restParts returns how many parts to make of the neurons that are in no block.
func (d *device[T]) restParts(m *layout.Matrix) int {
	edges, threads := m.RestEdges(), cap(d.threads)
	if m.Strip(d.caches) == 0 {
		return d.panelParts(edges)
	}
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

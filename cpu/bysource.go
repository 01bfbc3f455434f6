package cpu

import (
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/sparse"
)

// A bySource is a product's weights for the row kernel, which takes one sparse row at a time. It adds
// the edges of each of the row's entries to the row's sums, in ascending order of source. Weights
// are finite, so the zeros that it skips would have changed no bit of a sum.
//
// The weights are copied from the product's own when rows first need them.
type bySource[T sparse.Float] struct {
	layout.BySource
	// estimate is its Cycles, except where a test or a benchmark wants one method.
	estimate func(rows layout.Rows, slotSteps int) (byTile, byRow float64)
	memory   *arena
	// allowed says that there is memory for the copy.
	allowed bool

	copying sync.Once
	copied  atomic.Bool
	parts   []part[T]

	// forgone is the cycles that the copy might have saved so far.
	forgone atomic.Int64
	// races has one for each quarter of a tile that the rows may fill.
	races [4]race
}

func newBySource[T sparse.Float](plan layout.BySource, memory *arena, allowed bool) *bySource[T] {
	return &bySource[T]{BySource: plan, estimate: plan.Cycles, memory: memory, allowed: allowed}
}

// A piece is the weights of some consecutive output neurons, in one of two forms.
type piece[T sparse.Float] struct {
	// first counts from the first neuron of the piece's part. width is rounded up to whole squares.
	first, width int
	table        []T // width weights for each source
	lists        sourceLists
	// finish is an identity with the biases, which also clamps the sums and finds the live lanes.
	finish panels[T]
}

// stepsReadAhead is how many steps the kernel reads past the end of a list.
const stepsReadAhead = 2

// sourceLists are the edges of each source, as a [rowListsKernel] takes them. A list's last step
// is filled up with edges to some neurons past the piece's end, whose sums are ignored.
type sourceLists struct {
	starts []uint32
	steps  []byte // edgeSteps
}

// multiply lays the rows' sums into the squares of dst, and then transposes each square.
func (p *piece[T]) multiply(o *operands[T], dst []T, work *workspace[T]) {
	n := lanes[T]()
	work.sums = slices.Grow(work.sums[:0], p.width+layout.StepEdges)[:p.width+layout.StepEdges]
	for lane, r := range o.rows {
		if p.table != nil {
			o.kernels.rowTable(work.sums[:p.width], p.table, r.index, r.value)
		} else {
			clear(work.sums)
			o.kernels.rowLists(work.sums, p.lists.starts, p.lists.steps, r.index, r.value)
		}
		// A piece that starts within a period of the gaps also ends within it.
		spread(dst[slotAt[T](p.first)+(lane-1)*n:], work.sums[:p.width])
	}
	for j := p.first; j < p.first+p.width; j += n {
		square := dst[slotAt[T](j):][:n*n]
		copy(work.square, square[:o.span*n])
		o.kernels.transpose(square, work.square)
	}
	o.kernels.gather(dst, dst, work.live[:], p.finish.heads, p.finish.sources, p.finish.values, o.lo, o.hi, o.span)
}

// copyFrom makes the parts, unless another thread has.
func (b *bySource[T]) copyFrom(from *product[T]) {
	b.copying.Do(func() {
		var pieces []piece[T]
		for first := 0; first < b.Out; first += b.Width {
			width := min(b.Width, (b.Out-first+lanes[T]()-1)&^(lanes[T]()-1))
			pieces = append(pieces, piece[T]{first: first % periodNeurons, width: width})
		}
		biases := make([]float64, len(pieces)*b.Width)
		if b.Table {
			b.copyTables(pieces, biases, from)
		} else {
			b.copyLists(pieces, biases, from)
		}
		for i := range pieces {
			p := &pieces[i]
			first := i*b.Width - p.first
			p.finish = packBiases[T](b.memory, biases[first:][:p.first+p.width], p.first)
			b.parts = append(b.parts, part[T]{first, p})
		}
		b.copied.Store(true)
	})
}

func (b *bySource[T]) copyTables(pieces []piece[T], biases []float64, from *product[T]) {
	for i := range pieces {
		pieces[i].table = allocate[T](b.memory, b.In*pieces[i].width)
	}
	shift, mask := bits.TrailingZeros(uint(b.Width)), b.Width-1
	from.visit(func(neuron, source int, weight T) {
		if source == biasSource {
			biases[neuron] = float64(weight)
			return
		}
		p := &pieces[neuron>>shift]
		p.table[source*p.width+neuron&mask] = weight
	})
}

func (b *bySource[T]) copyLists(pieces []piece[T], biases []float64, from *product[T]) {
	const stepEdges = layout.StepEdges
	shift, mask := bits.TrailingZeros(uint(b.Width)), b.Width-1
	// next first counts the edges of each list, and then says where its next edge goes.
	next := make([]uint32, len(pieces)*b.In)
	from.visit(func(neuron, source int, weight T) {
		if source == biasSource {
			biases[neuron] = float64(weight)
			return
		}
		next[neuron>>shift*b.In+source]++
	})
	steps := make([][]edgeStep[T], len(pieces))
	for i := range pieces {
		p, counts := &pieces[i], next[i*b.In:][:b.In]
		starts := allocate[uint32](b.memory, b.In+1)
		for source, edges := range counts {
			starts[source+1] = starts[source] + (edges+stepEdges-1)/stepEdges
		}
		clear(counts)
		p.lists = sourceLists{starts, allocate[byte](b.memory, (int(starts[b.In])+stepsReadAhead)*edgeStepBytes[T]())}
		steps[i] = edgeSteps[T](p.lists.steps)
		var unused edgeStep[T]
		for j := range unused.ends {
			unused.ends[j] = uint16(p.width + j)
		}
		for k := range steps[i] {
			steps[i][k] = unused
		}
	}
	from.visit(func(neuron, source int, weight T) {
		if source == biasSource {
			return
		}
		i := neuron >> shift
		at := &next[i*b.In+source]
		step := &steps[i][pieces[i].lists.starts[source]+*at/stepEdges]
		step.weights[*at%stepEdges], step.ends[*at%stepEdges] = weight, uint16(neuron&mask)
		*at++
	})
}

// packBiases returns gather panels that add a bias to each neuron from first on. A panel's neurons all
// differ, and each reads only itself, so the panels can work in place.
func packBiases[T sparse.Float](memory *arena, biases []float64, first int) panels[T] {
	n := len(biases)
	identity := &program.Matrix{In: n, Out: n, Start: make([]int64, n+1), Source: make([]int32, n), Weight: slices.Repeat([]float64{1}, n), Bias: biases}
	for j := range n {
		identity.Start[j+1], identity.Source[j] = int64(j+1), int32(j)
	}
	groups := slices.Collect(slices.Chunk(identity.Source[first:], gatherPanel))
	return pack[T](memory, identity, groups, gatherPanel, gatherPanel, addresses{})
}

package cpu

import (
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/raw"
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

// copyFrom makes the parts, unless another thread has.
func (b *bySource[T]) copyFrom(from *product[T]) {
	b.copying.Do(func() {
		var pieces []piece[T]
		for first := 0; first < b.Out; first += b.Width {
			width := min(b.Width, (b.Out-first+lanes[T]()-1)&^(lanes[T]()-1))
			pieces = append(pieces, piece[T]{masks: b.Masks, first: first % periodNeurons, width: width})
		}
		biases := make([]float64, len(pieces)*b.Width)
		// Going through the edges also collects the biases.
		edges := func(visit func(piece, source, neuron int, weight T)) {
			shift := bits.TrailingZeros(uint(b.Width))
			from.visit(func(neuron, source int, weight T) {
				if source == biasSource {
					biases[neuron] = float64(weight)
				} else {
					visit(neuron>>shift, source, neuron&(b.Width-1), weight)
				}
			})
		}
		if b.Masks {
			b.copyMasks(pieces, edges)
		} else {
			b.copyLists(pieces, edges)
		}
		for i := range pieces {
			p := &pieces[i]
			first := i*b.Width - p.first
			p.finish = packBiases[T](b.memory, biases[first:][:p.first+p.width], p.first)
			b.parts = append(b.parts, part[T]{first: first, multiply: p.multiply})
		}
		b.copied.Store(true)
	})
}

// pieceEdges goes through a product's edges. Each output neuron is counted from the start of its piece.
type pieceEdges[T sparse.Float] func(visit func(piece, source, neuron int, weight T))

func (b *bySource[T]) copyMasks(pieces []piece[T], edges pieceEdges[T]) {
	masks := make([]neuronMask, len(pieces)*b.In)
	if b.Edges == b.In*b.Out {
		for i := range pieces {
			var all neuronMask
			for neuron := range min(b.Width, b.Out-i*b.Width) {
				all.add(neuron)
			}
			for source := range b.In {
				masks[i*b.In+source] = all
			}
		}
	} else {
		edges(func(i, source, neuron int, _ T) { masks[i*b.In+source].add(neuron) })
	}
	for i := range pieces {
		p, masks := &pieces[i], masks[i*b.In:][:b.In]
		p.starts = allocate[uint32](b.memory, b.In+1)
		for source := range masks {
			p.starts[source+1] = p.starts[source] + uint32(maskNumbers[T]()+masks[source].countBelow(maskBits))
		}
		// The kernel reads a whole vector from where a record's weights end.
		p.records = allocate[byte](b.memory, int(p.starts[b.In])*raw.Size[T]()+slotBytes)
		for source := range masks {
			mask, _ := maskRecord[T](p.records, p.starts[source])
			*mask = masks[source]
		}
	}
	edges(func(i, source, neuron int, weight T) {
		mask, weights := maskRecord[T](pieces[i].records, pieces[i].starts[source])
		weights[mask.countBelow(neuron)] = weight
	})
}

func (b *bySource[T]) copyLists(pieces []piece[T], edges pieceEdges[T]) {
	const stepEdges = layout.StepEdges
	// next first counts the edges of each list, and then says where its next edge goes.
	next := make([]uint32, len(pieces)*b.In)
	edges(func(i, source, _ int, _ T) { next[i*b.In+source]++ })
	for i := range pieces {
		p := &pieces[i]
		p.starts = allocate[uint32](b.memory, b.In+1)
		for source, count := range next[i*b.In:][:b.In] {
			p.starts[source+1] = p.starts[source] + (count+stepEdges-1)/stepEdges
		}
		p.records = allocate[byte](b.memory, int(p.starts[b.In])*edgeStepBytes[T]())
		var unused edgeStep[T]
		for j := range unused.ends {
			unused.ends[j] = uint16(p.width + j)
		}
		steps := edgeSteps[T](p.records)
		for k := range steps {
			steps[k] = unused
		}
	}
	clear(next)
	edges(func(i, source, neuron int, weight T) {
		at := &next[i*b.In+source]
		step := &edgeSteps[T](pieces[i].records)[pieces[i].starts[source]+*at/stepEdges]
		step.weights[*at%stepEdges], step.ends[*at%stepEdges] = weight, uint16(neuron)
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

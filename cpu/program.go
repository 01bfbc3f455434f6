package cpu

import (
	"cmp"
	"slices"

	"github.com/millrace-hpc/millrace/internal/layout"
	"github.com/millrace-hpc/millrace/sparse"
)

const (
	// Output neurons in a panel of each kind.
	blockPanel  = layout.Panel
	gatherPanel = 4

	// lookAhead is how many sources ahead the block kernel prefetches.
	lookAhead = 128
)

// A program is a layer in the form that the kernels read.
type program[T sparse.Float] struct {
	in, out, edges  int
	lo, hi          T // what the product's kernels clamp to
	blocks, gathers panels[T]

	// These are as in sparse.Layer. The limit is its cap.
	layerNorm             bool
	activation            sparse.Activation
	epsilon, slope, limit T
	residual              int
	softmax               sparse.Softmax
}

// panels are three streams that a kernel reads from start to end. A panel takes
// at least one step, and each step adds one edge to each of its neurons.
// Neurons are given as the byte offsets of their slots. A panel that is short
// of neurons repeats its last, and a neuron that is short of edges reads the
// zero slot with weight zero, which changes no bit of its sum.
type panels[T sparse.Float] struct {
	heads   []uint32 // for each panel, its number of steps and then its neurons
	sources []uint32 // for each step, one source in a block and one a neuron in a gather
	values  []T      // for each panel, one weight a neuron for each step, and then the biases
}

func compile[T sparse.Float](memory *arena, l *layout.Layer) *program[T] {
	var blocks [][]int32
	for _, block := range l.Blocks {
		blocks = slices.AppendSeq(blocks, slices.Chunk(block, blockPanel))
	}
	// Neurons with as many edges as each other need the least padding.
	rest := slices.Clone(l.Rest)
	slices.SortStableFunc(rest, func(i, j int32) int { return cmp.Compare(degree(l.Layer, j), degree(l.Layer, i)) })

	lo, hi := l.SumBounds()
	_, limit := l.Bounds()
	return &program[T]{
		in: l.In, out: l.Out, edges: l.Edges(), lo: T(lo), hi: T(hi),
		layerNorm: l.LayerNorm, activation: l.Activation, residual: l.Residual, softmax: l.Softmax,
		epsilon: T(l.Epsilon), slope: T(l.Slope), limit: T(limit),
		blocks:  pack[T](memory, l.Layer, blocks, blockPanel, 1),
		gathers: pack[T](memory, l.Layer, slices.Collect(slices.Chunk(rest, gatherPanel)), gatherPanel, gatherPanel),
	}
}

// pack lays out one panel for each group of neurons, of which the first has
// the most edges. Only the first perStep neurons of a panel list their sources.
func pack[T sparse.Float](memory *arena, l *sparse.Layer, groups [][]int32, size, perStep int) panels[T] {
	stepsOf := func(group []int32) int { return max(degree(l, group[0]), 1) }
	total := 0
	for _, group := range groups {
		total += stepsOf(group)
	}
	p := panels[T]{
		heads:   make([]uint32, 0, len(groups)*(1+size)),
		sources: allocate[uint32](memory, total*perStep+lookAhead),
		values:  allocate[T](memory, (total+len(groups))*size),
	}

	sources, values := p.sources, p.values
	for _, group := range groups {
		steps := stepsOf(group)
		p.heads = append(p.heads, uint32(steps))
		for j := range size {
			neuron := int(group[min(j, len(group)-1)])
			p.heads = append(p.heads, slotOffset(neuron))
			from, weights := l.Column(neuron)
			for step, w := range weights {
				values[step*size+j] = T(w)
			}
			// A bias may round to negative zero, which would look alive.
			if bias := T(l.BiasAt(neuron)); bias != 0 {
				values[steps*size+j] = bias
			}
			if j < perStep {
				for step, source := range from {
					sources[step*perStep+j] = slotOffset(int(source))
				}
			}
		}
		sources, values = sources[steps*perStep:], values[(steps+1)*size:]
	}
	return p
}

func degree(l *sparse.Layer, j int32) int { return int(l.Start[j+1] - l.Start[j]) }

// multiply takes tile src through the layer's product into tile dst, and marks live lanes.
func (p *program[T]) multiply(k *kernelSet[T], dst, src, live []T, span int) {
	k.block(dst, src, live, p.blocks.heads, p.blocks.sources, p.blocks.values, p.lo, p.hi, span)
	k.gather(dst, src, live, p.gathers.heads, p.gathers.sources, p.gathers.values, p.lo, p.hi, span)
}

package cpu

import (
	"slices"

	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/sparse"
)

const (
	// Output neurons in a panel of each kind.
	blockPanel  = layout.Panel
	gatherPanel = 4

	// lookAhead is how many sources ahead the block kernel prefetches.
	lookAhead = 64
)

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

// block and gather multiply with the kernel of that name.
func (p *panels[T]) block(o *operands[T], dst []T, work *workspace[T]) {
	o.kernels.block(dst, o.src, work.live[:], p.heads, p.sources, p.values, o.lo, o.hi, o.span)
}

func (p *panels[T]) gather(o *operands[T], dst []T, work *workspace[T]) {
	o.kernels.gather(dst, o.src, work.live[:], p.heads, p.sources, p.values, o.lo, o.hi, o.span)
}

func (p *panels[T]) visitBlock(visit weightVisitor[T]) { p.visitPanels(visit, blockPanel, 1) }
func (p *panels[T]) visitGather(visit weightVisitor[T]) {
	p.visitPanels(visit, gatherPanel, gatherPanel)
}

// visitPanels reads back what [pack] has laid out for tiles whose neurons are in order.
func (p *panels[T]) visitPanels(visit weightVisitor[T], size, perStep int) {
	sources, values := p.sources, p.values
	neurons := make([]int, 0, size)
	for head := range slices.Chunk(p.heads, 1+size) {
		neurons = neurons[:0]
		for _, out := range head[1:] {
			neurons = append(neurons, neuronAt(out))
		}
		neurons = slices.Compact(neurons)
		for range head[0] {
			source := 0
			for j, neuron := range neurons {
				if j < perStep {
					source = neuronAt(sources[j])
				}
				if source >= 0 { // and so not the zero slot
					visit(neuron, source, values[j])
				}
			}
			sources, values = sources[perStep:], values[size:]
		}
		for j, neuron := range neurons {
			visit(neuron, biasSource, values[j])
		}
		values = values[size:]
	}
}

// pack lays out one panel for each group of neurons, of which the first has
// the most edges. Only the first perStep neurons of a panel list their sources.
func pack[T sparse.Float](memory *arena, m *program.Matrix, groups [][]int32, size, perStep int, at addresses) panels[T] {
	stepsOf := func(group []int32) int { return max(m.Degree(group[0]), 1) }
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
			p.heads = append(p.heads, at.output(int32(neuron)))
			from, weights := m.Column(neuron)
			for step, w := range weights {
				values[step*size+j] = T(w)
			}
			values[steps*size+j] = biasOf[T](m, neuron)
			if j < perStep {
				for step, source := range from {
					sources[step*perStep+j] = at.source(source)
				}
			}
		}
		sources, values = sources[steps*perStep:], values[(steps+1)*size:]
	}
	return p
}

// biasOf never rounds a bias to negative zero, which would look alive.
func biasOf[T sparse.Float](m *program.Matrix, neuron int) T {
	if bias := T(m.BiasAt(neuron)); bias != 0 {
		return bias
	}
	return 0
}

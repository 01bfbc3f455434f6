package cpu

import (
	"slices"
	"unsafe"

	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/sparse"
)

// strips are a part whose neurons all take their edges from one strip of sources, and
// then from the next. Between strips their sums wait in the output tile, so each is
// still one chain of multiply-adds in ascending order of source.
type strips[T sparse.Float] []strip[T]

// A strip has panels of the neurons with edges in it, or of all neurons if it is the first
// or the last. A panel that is short of neurons has the zero slot in their place.
type strip[T sparse.Float] struct {
	zeroSlot int      // the index, in a tile, of the gap before the strip's sources
	heads    []uint32 // as in panels
	steps    []byte   // edgeSteps; in the last strip, each panel has one more that holds its biases
}

// An edgeStep is four edges that a kernel takes together. In a strip, they go to the neurons of a panel,
// and their ends are sources, in bytes from the strip's zero slot. In a [piece], they come
// from one source, and their ends are output neurons.
type edgeStep[T sparse.Float] struct {
	weights [gatherPanel]T
	ends    [gatherPanel]uint16
}

func edgeStepBytes[T sparse.Float]() int { return int(unsafe.Sizeof(edgeStep[T]{})) }

func edgeSteps[T sparse.Float](b []byte) []edgeStep[T] {
	return unsafe.Slice((*edgeStep[T])(unsafe.Pointer(unsafe.SliceData(b))), len(b)/edgeStepBytes[T]())
}

func (p strips[T]) multiply(o *operands[T], dst []T, work *workspace[T]) {
	for i := range p {
		s, next := &p[i], &p[(i+1)%len(p)] // the next part starts again at the first strip
		o.kernels.strip(dst, o.src[s.zeroSlot:], o.src[next.zeroSlot:], work.live[:], s.heads, s.steps, o.lo, o.hi, o.span, i == 0, i == len(p)-1)
	}
}

func (p strips[T]) visit(visit weightVisitor[T]) {
	for i, s := range p {
		rest, last := edgeSteps[T](s.steps), i == len(p)-1
		for head := range slices.Chunk(s.heads, 1+gatherPanel) {
			steps := rest[:head[0]]
			for j, out := range head[1:] {
				if out == 0 {
					break
				}
				neuron := neuronAt(out)
				for k := range steps {
					if from := steps[k].ends[j]; from != 0 {
						visit(neuron, neuronAt(uint32(s.zeroSlot/lanes[T]())*slotBytes+uint32(from)), steps[k].weights[j])
					}
				}
				if last {
					visit(neuron, biasSource, rest[len(steps)].weights[j])
				}
			}
			if rest = rest[len(steps):]; last {
				rest = rest[1:]
			}
		}
	}
}

// A run is the edges that one neuron has in one strip.
type run struct {
	edges int
	// They go to this column of a panel, whose steps are first up to end.
	first, end, column int
}

// packStrips lays out some neurons of a layer in strips of width sources.
func packStrips[T sparse.Float](memory *arena, m *program.Matrix, neurons []int32, width int, at addresses) strips[T] {
	packed := make(strips[T], (m.In+width-1)/width)
	last, runs := len(packed)-1, cutRuns(m, neurons, width, len(packed))

	// First each run is given its place.
	var heads []uint32
	headStarts, stepStarts, steps := []int{0}, []int{0}, 0
	for i := range packed {
		for panel := range slices.Chunk(longestFirst(runs[i], width, i == 0 || i == last), gatherPanel) {
			length := max(runs[i][panel[0]].edges, 1)
			head := [1 + gatherPanel]uint32{uint32(length)}
			for j, n := range panel {
				head[1+j], runs[i][n] = at.output(neurons[n]), run{runs[i][n].edges, steps, steps + length, j}
			}
			if heads, steps = append(heads, head[:]...), steps+length; i == last {
				steps++
			}
		}
		headStarts, stepStarts = append(headStarts, len(heads)), append(stepStarts, steps*edgeStepBytes[T]())
	}
	heads = append(allocate[uint32](memory, len(heads))[:0], heads...)
	bytes := allocate[byte](memory, steps*edgeStepBytes[T]())
	for i := range packed {
		packed[i] = strip[T]{(slotOf(i*width) - 1) * lanes[T](), heads[headStarts[i]:headStarts[i+1]], bytes[stepStarts[i]:stepStarts[i+1]]}
	}

	// Then the edges are copied in the layer's own order, which is the quickest to read.
	all := edgeSteps[T](bytes)
	for n, neuron := range neurons {
		sources, weights := m.Column(int(neuron))
		for i := range packed {
			r := runs[i][n]
			packRun(all[r.first:], r.column, sources[:r.edges], weights, uint32(slotOf(i*width)-1))
			sources, weights = sources[r.edges:], weights[r.edges:]
		}
		r := runs[last][n]
		all[r.end].weights[r.column] = biasOf[T](m, int(neuron))
	}
	return packed
}

// packRun writes edges to column j of some steps. Inlined, its loop would spill to the stack.
//
//go:noinline
func packRun[T sparse.Float](steps []edgeStep[T], j int, sources []int32, weights []float64, zeroSlot uint32) {
	steps, weights, j = steps[:len(sources)], weights[:len(sources)], j&(gatherPanel-1)
	for k, source := range sources {
		steps[k].weights[j], steps[k].ends[j] = T(weights[k]), uint16((slotOf(uint32(source))-zeroSlot)*slotBytes)
	}
}

// cutRuns counts the edges of each run, by strip and then by neuron.
func cutRuns(m *program.Matrix, neurons []int32, width, strips int) [][]run {
	runs := slices.Collect(slices.Chunk(make([]run, strips*len(neurons)), len(neurons)))
	for n, neuron := range neurons {
		sources, _ := m.Column(int(neuron))
		for i := range runs {
			runs[i][n].edges = countBelow(sources, int32((i+1)*width))
			sources = sources[runs[i][n].edges:]
		}
	}
	return runs
}

func countBelow(ascending []int32, limit int32) int {
	for n, x := range ascending {
		if x >= limit {
			return n
		}
	}
	return len(ascending)
}

// longestFirst returns the numbers of a strip's runs, which have at most width edges, in the
// order that needs the least padding. It is a counting sort.
func longestFirst(runs []run, width int, withEmpty bool) []int32 {
	places := make([]int, width+1)
	for _, r := range runs {
		places[r.edges]++
	}
	empty, next := places[0], 0
	for edges, count := range slices.Backward(places) {
		places[edges], next = next, next+count
	}
	order := make([]int32, len(runs))
	for n, r := range runs {
		order[places[r.edges]] = int32(n)
		places[r.edges]++
	}
	if withEmpty {
		return order
	}
	return order[:len(order)-empty]
}

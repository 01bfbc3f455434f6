package cpu

import (
	"slices"
	"unsafe"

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
	steps    []byte   // stripSteps; in the last strip, each panel has one more that holds its biases
}

// A stripStep is one edge for each neuron of a panel.
type stripStep[T sparse.Float] struct {
	weights [gatherPanel]T
	sources [gatherPanel]uint16 // in bytes from the strip's zero slot
}

func stripStepBytes[T sparse.Float]() int { return int(unsafe.Sizeof(stripStep[T]{})) }

func stripSteps[T sparse.Float](b []byte) []stripStep[T] {
	return unsafe.Slice((*stripStep[T])(unsafe.Pointer(unsafe.SliceData(b))), len(b)/stripStepBytes[T]())
}

func (p strips[T]) multiply(o *operands[T], live []T) {
	for i := range p {
		s, next := &p[i], &p[(i+1)%len(p)] // the next part starts again at the first strip
		o.kernels.strip(o.dst, o.src[s.zeroSlot:], o.src[next.zeroSlot:], live, s.heads, s.steps, o.lo, o.hi, o.span, i == 0, i == len(p)-1)
	}
}

// A run is the edges that one neuron has in one strip.
type run struct {
	neuron, edges int32
	start         int64 // in the layer's lists
}

// packStrips lays out some neurons of a layer in strips of width sources.
func packStrips[T sparse.Float](memory *arena, l *sparse.Layer, neurons []int32, width int) strips[T] {
	runs := cutRuns(l, neurons, width)
	heads, steps := 0, 0
	for i := range runs {
		for panel := range slices.Chunk(runs[i], gatherPanel) {
			heads, steps = heads+1+gatherPanel, steps+max(int(panel[0].edges), 1)
			if i == len(runs)-1 {
				steps++
			}
		}
	}
	freeHeads, freeSteps := allocate[uint32](memory, heads), allocate[byte](memory, steps*stripStepBytes[T]())

	packed := make(strips[T], len(runs))
	for i := range packed {
		zeroSlot := slotOf(i*width) - 1
		heads, steps := freeHeads[:0], stripSteps[T](freeSteps)[:0]
		for panel := range slices.Chunk(runs[i], gatherPanel) {
			start, length := len(steps), max(int(panel[0].edges), 1)
			steps = steps[:start+length]
			head, biases := [1 + gatherPanel]uint32{uint32(length)}, stripStep[T]{}
			for j, r := range panel {
				head[1+j], biases.weights[j] = slotOffset(int(r.neuron)), biasOf[T](l, int(r.neuron))
				packRun(steps[start:], j, l.Source[r.start:][:r.edges], l.Weight[r.start:], uint32(zeroSlot))
			}
			if heads = append(heads, head[:]...); i == len(packed)-1 {
				steps = append(steps, biases)
			}
		}
		bytes := len(steps) * stripStepBytes[T]()
		packed[i] = strip[T]{zeroSlot * lanes[T](), heads, freeSteps[:bytes]}
		freeHeads, freeSteps = freeHeads[len(heads):], freeSteps[bytes:]
	}
	return packed
}

// packRun writes the edges of a panel's neuron j. Inlined, its loop would spill to the stack.
//
//go:noinline
func packRun[T sparse.Float](steps []stripStep[T], j int, sources []int32, weights []float64, zeroSlot uint32) {
	steps, weights, j = steps[:len(sources)], weights[:len(sources)], j&(gatherPanel-1)
	for k, source := range sources {
		steps[k].weights[j], steps[k].sources[j] = T(weights[k]), uint16((slotOf(uint32(source))-zeroSlot)*slotBytes)
	}
}

// cutRuns returns the runs of each strip, longest first, since neurons with as many
// edges as each other need the least padding.
func cutRuns(l *sparse.Layer, neurons []int32, width int) [][]run {
	runs := make([][]run, (l.In+width-1)/width)
	all := make([]run, len(runs)*len(neurons))
	for i := range runs {
		runs[i] = all[i*len(neurons):][:0:len(neurons)]
	}
	for _, neuron := range neurons {
		sources, _ := l.Column(int(neuron))
		start := l.Start[neuron]
		for i := range runs {
			n := countBelow(sources[:min(width, len(sources))], int32((i+1)*width))
			if n > 0 || i == 0 || i == len(runs)-1 {
				runs[i] = append(runs[i], run{neuron, int32(n), start})
			}
			sources, start = sources[n:], start+int64(n)
		}
	}
	scratch, places := make([]run, len(neurons)), make([]int, width+1)
	for _, strip := range runs {
		sortRuns(strip, scratch, places)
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

// sortRuns is a stable counting sort, longest first. Places is longer than any run.
func sortRuns(runs, scratch []run, places []int) {
	clear(places)
	for _, r := range runs {
		places[r.edges]++
	}
	next := 0
	for edges, count := range slices.Backward(places) {
		places[edges], next = next, next+count
	}
	for _, r := range scratch[:copy(scratch, runs)] {
		runs[places[r.edges]] = r
		places[r.edges]++
	}
}

package layout

import (
	"slices"

	"github.com/millrace-hpc/millrace/internal/program"
)

// A Reuse lets a product work in place: each output neuron takes the slot of a source that no
// later neuron reads. The neurons must be computed in the order of [Matrix.Ordered], and then of Rest.
type Reuse struct {
	// Slots is how many the product needs. Source i is in slot i, and those after the sources are spare.
	Slots int
	// SlotOf has the slot of each output neuron.
	SlotOf []int32
}

// findReuse returns nil unless one tile would be much smaller than the two that it replaces.
func (m *Matrix) findReuse() *Reuse {
	most := (m.In + m.Out) * 5 / 8
	if len(m.Blocks) == 0 || max(m.In, m.Out) > most || m.WorthSharing() {
		return nil
	}
	readers := make([]int32, m.In)
	for _, block := range m.Blocks {
		for _, source := range m.sources(block) {
			readers[source]++
		}
	}
	// The neurons of Rest come last and in any order, so their sources never become free.
	for _, neuron := range m.Rest {
		sources, _ := m.Column(int(neuron))
		for _, source := range sources {
			readers[source]++
		}
	}
	// The slot that was freed last is taken first, since it is in cache.
	var free []int32
	for source, count := range readers {
		if count == 0 {
			free = append(free, int32(source))
		}
	}

	r := &Reuse{Slots: m.In, SlotOf: make([]int32, m.Out)}
	assign := func(neurons []int32) {
		for _, neuron := range neurons {
			if len(free) == 0 {
				free = append(free, int32(r.Slots))
				r.Slots++
			}
			r.SlotOf[neuron], free = free[len(free)-1], free[:len(free)-1]
		}
	}
	for _, block := range m.Ordered {
		// A block stores some of its neurons before it has read its sources for the last time.
		assign(block)
		if r.Slots > most {
			return nil
		}
		for _, source := range m.sources(block) {
			if readers[source]--; readers[source] == 0 {
				free = append(free, source)
			}
		}
	}
	assign(m.Rest)
	if r.Slots > most {
		return nil
	}
	// Rounding lets layers whose needs differ a little pass one tile on.
	unit := max(StripUnit, m.In/64)
	r.Slots = (r.Slots + unit - 1) / unit * unit
	return r
}

// WorthSharing reports whether a product's neurons take longer to compute than to pass
// between the caches of cores. An edge in a block takes much less time than another.
func (m *Matrix) WorthSharing() bool {
	const leastEdges, blockEdgesPerEdge = 24, 4
	rest := m.RestEdges()
	return rest+(m.Edges()-rest)/blockEdgesPerEdge >= leastEdges*m.Out
}

// InPlace reports whether a CPU can run a layer in one tile, with its neurons in any slots. The
// layer must be a product with a [Reuse] and at most an activation, and nothing else may need its inputs.
func InPlace(l *Layer, caches Caches) bool {
	first := &l.Ops[0]
	return !l.Graph && l.Residual == 0 && FinalProduct(l.Ops) == 0 && first.Weights.Reuse != nil && first.Weights.Strip(caches) == 0
}

// FinalProduct returns the index of the last product among some operations, if all that follows
// it changes each of its neurons alone, as an activation does. Otherwise it returns -1.
func FinalProduct[W any](ops []program.Op[W]) int {
	result := ops[len(ops)-1].Dst
	for i := range slices.Backward(ops) {
		switch op := &ops[i]; {
		case op.Dst != result:
			return -1
		case op.Kind == program.Product:
			return i
		case op.Kind != program.Map || op.Src != result:
			return -1
		}
	}
	return -1
}

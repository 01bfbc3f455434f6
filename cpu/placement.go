package cpu

import (
	"github.com/millrace-hpc/millrace/internal/program/layout"
)

// A placement says where a tile has each neuron, after a layer that has worked in place.
// A nil placement has the neurons in order.
type placement struct {
	// Neuron j is where a tile in order has neuron places[j], which is below extent.
	places []int32
	extent int
}

func (p *placement) of(neuron int) int {
	if p == nil {
		return neuron
	}
	return int(p.places[neuron])
}

// extentOf returns how many neurons' slots a tile of width neurons is spread over.
func (p *placement) extentOf(width int) int {
	if p == nil {
		return width
	}
	return p.extent
}

// after returns where a product leaves its neurons, if it finds its sources at p.
func (p *placement) after(r *layout.Reuse) *placement {
	next := &placement{places: make([]int32, len(r.SlotOf)), extent: r.Slots}
	if p == nil {
		copy(next.places, r.SlotOf)
		return next
	}
	// The places that hold no source stand in for the spare slots.
	taken := make([]bool, r.Slots)
	for _, place := range p.places {
		taken[place] = true
	}
	placeOfSlot := append(make([]int32, 0, r.Slots), p.places...)
	for place := range taken {
		if !taken[place] {
			placeOfSlot = append(placeOfSlot, int32(place))
		}
	}
	for neuron, slot := range r.SlotOf {
		next.places[neuron] = placeOfSlot[slot]
	}
	return next
}

// arrange moves the width neurons of a tile to another placement, unless they have it already.
func (t *tile[T]) arrange(to *placement, width int, spares *pool[T]) {
	if t.placement == to {
		return
	}
	moved := spares.get()
	for j := range width {
		copySlot(moved.data[slotAt[T](to.of(j)):], t.data[slotAt[T](t.placement.of(j)):])
	}
	moved.placement = to
	t.swap(moved)
	spares.put(moved)
}

// swap exchanges the activations of two tiles, but not the rows' IDs.
func (t *tile[T]) swap(other *tile[T]) {
	t.data, other.data = other.data, t.data
	t.placement, other.placement = other.placement, t.placement
}

// addresses turn a product's neurons into the byte offsets that its kernels read.
type addresses struct {
	from, to *placement
	// first is the output neuron from whose slot the outputs are counted.
	first int
}

func (a addresses) source(neuron int32) uint32 { return slotOffset(a.from.of(int(neuron))) }
func (a addresses) output(neuron int32) uint32 { return slotOffset(a.to.of(int(neuron)) - a.first) }

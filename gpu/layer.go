//go:build cuda

package gpu

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/gpu/internal/driver"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/stage"
)

// maxEdges keeps the number of a layer's quads, padding included, within 32 bits.
const maxEdges = math.MaxInt32

// A layer is a loaded layer.
type layer struct {
	*program.Layer[*product]

	// The image is in one of two places: resident on the device, or on the host,
	// from where it is streamed for each job.
	bytes    int
	resident driver.Pointer
	streamed driver.Pinned
}

// bySource returns the layer's weights for sparse rows, or nil.
func (l *layer) bySource() *bySource {
	if l.Graph {
		return nil
	}
	return l.Weights().bySource
}

// Load implements [stage.Device].
func (d *device[T]) Load(index int, from *layout.Layer) error { return d.load(index, from, d.choose) }

func (d *device[T]) load(index int, from *layout.Layer, choose func(*driver.Calls, *layout.Matrix) choice) error {
	if err := cmp.Or(d.checkOpen(), stage.CheckLayer(from)); err != nil {
		return err
	}
	edges := 0
	for _, m := range from.Matrices() {
		edges += m.Edges()
	}
	if edges > maxEdges {
		return fmt.Errorf("layer %d has %d edges, and a GPU takes at most %d a layer", index+1, edges, maxEdges)
	}
	return d.context.Do(func(c *driver.Calls) {
		d.remove(c, index)
		var m image
		l := &layer{Layer: program.Convert(from, func(matrix *layout.Matrix) *product {
			return d.newProduct(c, &m, matrix, choose(c, matrix))
		})}
		// Only a network's first layer gets sparse rows. A second copy of it must not crowd out other layers.
		if index == 0 && !l.Graph && edges*2*raw.Size[T]() <= d.budget/8 {
			l.Weights().bySource = addBySource[T](&m, from)
		}
		if totalBytes(m) == 0 { // A graph may have no weights, and the driver allocates no empty buffer.
			m.add([]byte{0})
		}
		l.bytes = totalBytes(m)
		d.layers[index] = l
		d.demand.add(l)
		if d.settle(c, l) {
			d.store(c, l, m)
		} else {
			l.streamed = c.Pin(l.bytes)
			c.Fail((&cursor{list: m}).copyParallel(l.streamed, toPinned))
		}
		if !c.OK() {
			d.remove(c, index)
		}
	})
}

// Unload implements [stage.Device].
func (d *device[T]) Unload(index int) error {
	if err := d.checkOpen(); err != nil {
		return err
	}
	return d.context.Do(func(c *driver.Calls) {
		d.remove(c, index)
		d.settle(c, nil)
	})
}

func (d *device[T]) remove(c *driver.Calls, index int) {
	if l := d.layers[index]; l != nil {
		delete(d.layers, index)
		d.demand.total -= driver.Footprint(l.bytes)
		d.evict(c, l)
		c.Unpin(&l.streamed)
	}
}

// A demand sums up the memory that layers ask for.
type demand struct {
	total   int // the footprint of all their images
	largest int // at least the bytes of any one image
	widest  int // at least the neurons on any side
	buffers int // at least how many any block needs
}

func (m *demand) add(l *layer) {
	m.total += driver.Footprint(l.bytes)
	m.largest, m.widest = max(m.largest, l.bytes), max(m.widest, l.Widest())
	m.buffers = max(m.buffers, l.Buffers())
}

// allowance returns how much of the budget may go to resident layers. All of
// them stay if that leaves an eighth for the executors. Otherwise the executors keep a
// quarter, since larger batches repay each streamed layer's copy.
func (d *device[T]) allowance() int {
	if d.demand.total <= d.budget-max(d.budget/8, d.leastWorkspaces(0)) {
		return d.demand.total
	}
	return d.budget - max(d.budget/4, d.leastWorkspaces(d.demand.largest))
}

// leastWorkspaces returns the memory in which the executors can run one tile each, if
// streamed layers have at most slot bytes.
func (d *device[T]) leastWorkspaces(slot int) int {
	return depth * tileNeeds[T](1, d.demand.widest, slot, d.demand.buffers).footprint()
}

// settle moves layers between the host and the device until as many are
// resident as may be. It reports whether there is room for newcomer, a layer
// that is not yet in either place.
func (d *device[T]) settle(c *driver.Calls, newcomer *layer) (room bool) {
	wanted := d.resident
	if newcomer != nil {
		wanted += driver.Footprint(newcomer.bytes)
	}
	if wanted == d.demand.total && wanted <= d.allowance() {
		d.trimWorkspaces(c, wanted)
		return true
	}

	indices := slices.Sorted(maps.Keys(d.layers))
	d.demand = demand{}
	for _, i := range indices {
		d.demand.add(d.layers[i])
	}
	var arrivals []*layer
	allowed, used := d.allowance(), 0
	for _, i := range indices {
		l := d.layers[i]
		fits := used+driver.Footprint(l.bytes) <= allowed
		if fits {
			used += driver.Footprint(l.bytes)
		}
		switch {
		case l == newcomer:
			room = fits
		case fits && l.resident == 0:
			arrivals = append(arrivals, l)
		case !fits && l.resident != 0:
			d.spill(c, l)
		}
	}
	d.trimWorkspaces(c, used)
	for _, l := range arrivals {
		if d.store(c, l, image{l.streamed}); c.OK() {
			c.Unpin(&l.streamed)
		}
	}
	return room
}

// store makes a layer resident, or leaves it as it was.
func (d *device[T]) store(c *driver.Calls, l *layer, m image) {
	if l.resident = c.Alloc(l.bytes); !c.OK() {
		return
	}
	d.resident += driver.Footprint(l.bytes)
	copier := &d.executors[0].copier
	copier.upload(c, l.resident, m)
	if c.Drain(copier.stream); !c.OK() {
		d.evict(c, l)
	}
}

// spill makes a resident layer streamed, or leaves it as it was.
func (d *device[T]) spill(c *driver.Calls, l *layer) {
	stream := d.executors[0].copier.stream
	l.streamed = c.Pin(l.bytes)
	c.Download(stream, l.streamed, l.resident)
	if c.Drain(stream); c.OK() {
		d.evict(c, l)
	} else {
		c.Unpin(&l.streamed)
	}
}

func (d *device[T]) evict(c *driver.Calls, l *layer) {
	if l.resident != 0 {
		d.resident -= driver.Footprint(l.bytes)
		c.Free(&l.resident)
	}
}

// trimWorkspaces frees each workspace that would not fit beside resident bytes of layers.
func (d *device[T]) trimWorkspaces(c *driver.Calls, resident int) {
	for _, e := range d.executors {
		if e.sizes.footprint() > (d.budget-resident)/depth {
			e.vacate(c)
		}
	}
}

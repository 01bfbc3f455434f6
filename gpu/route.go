//go:build cuda

package gpu

import (
	"fmt"
	"sort"

	"github.com/millrace-hpc/millrace/internal/residual"
)

// A route is the layers of a job, and what they ask of a workspace.
type route struct {
	first  int // the index of the first layer in the network
	layers []stop
	blocks bool // whether there is a residual block
	widest int  // neurons
	slot   int  // bytes of the largest streamed layer
	limit  int  // bytes that a workspace may have
	tiles  int  // the most that a piece may have, which is zero if memory is short
}

// A stop is a layer's place in a route.
type stop struct {
	*layer
	sums   bool // it ends a residual block
	inside bool // it leaves a residual block unfinished
	packs  bool // dead rows are dropped after it

	// These are buffers. The rows arrive in from, go to normed if there is a LayerNorm and to
	// scaled if there is a scale or shift, and leave in to. A step that is absent leaves them
	// where they are. entered has what entered the residual block.
	from, normed, scaled, to, entered int
}

// packsAfter reports whether to pack, which moves live rows into the places of dead
// ones, after the nth layer or residual block that may drop rows.
// Rows die early or hardly at all, and a pack costs two launches.
func packsAfter(n int) bool { return n <= 16 && n%2 == 0 || n%32 == 0 }

func (d *device[T]) route(first, end, dropFrom int) (route, error) {
	r := route{first: first, limit: (d.budget - d.resident) / depth}
	if err := d.checkOpen(); err != nil {
		return r, err
	}
	r.layers = make([]stop, 0, len(d.layers))
	var blocks residual.Tracker
	for i := first; i < end; i++ {
		l := d.layers[i]
		if l == nil {
			return r, fmt.Errorf("layer %d is not loaded", i+1)
		}
		if i > first && d.layers[i-1].out != l.in {
			return r, fmt.Errorf("layer %d gives %d neurons, but the next takes %d", i, d.layers[i-1].out, l.in)
		}
		sums, err := blocks.Next(i+1, l.in, l.out, l.residual)
		if err != nil {
			return r, err
		}
		r.layers, r.blocks = append(r.layers, stop{layer: l, sums: sums, inside: blocks.Inside()}), r.blocks || l.residual > 0
		r.widest, r.slot = max(r.widest, l.in, l.out), max(r.slot, len(l.streamed))
	}
	r.schedule(dropFrom)
	r.tiles = sort.Search(maxBatchRows/tileRows[T](), func(tiles int) bool {
		more := tileNeeds[T](tiles+1, r.widest, r.slot, r.blocks)
		return more.footprint() > r.limit || more[front] > maxBatchBytes
	})
	if r.tiles == 0 {
		return r, fmt.Errorf("%v: out of memory: layers %d to %d need %d bytes to run, and this rank's part of what cuMemGetInfo "+
			"found free is %d bytes; free some, or put fewer ranks on the device",
			d.context.Device, first+1, end, d.resident+depth*tileNeeds[T](1, r.widest, r.slot, r.blocks).footprint(), d.budget)
	}
	return r, blocks.End()
}

// schedule gives each stop its buffers, and says which are followed by a pack.
func (r *route) schedule(dropFrom int) {
	rows, entered, drops := front, noBuffer, 0
	for i := range r.layers {
		s := &r.layers[i]
		if r.first+i >= dropFrom && !s.inside {
			drops++
			s.packs = packsAfter(drops) || i == len(r.layers)-1
		}
		if s.residual > 0 {
			entered = rows
		}
		s.from, s.normed, s.entered = rows, rows, entered
		if s.layerNorm {
			s.normed = vacant(rows, entered)
		}
		s.scaled = s.normed
		if s.scaling.count > 0 {
			s.scaled = vacant(s.normed, entered)
		}
		s.to = vacant(s.scaled, entered)
		if rows = s.to; s.sums {
			entered = noBuffer
		}
	}
}

func (r *route) last() *stop { return &r.layers[len(r.layers)-1] }

// leadIn returns the first layers, which can be run on some tiles while others are still
// on their way to the device. It ends at the first pack, which needs all rows. It also
// ends before a buffer would hold a second width, since then a tile would lie in two
// places, and one of them would be another tile's.
func (r *route) leadIn() []stop {
	const most = 2 // as far as the first pack of a network that drops rows
	var widths [third + 1]int
	widths[front] = r.layers[0].in
	keeps := func(buffer, width int) bool {
		if widths[buffer] == 0 {
			widths[buffer] = width
		}
		return widths[buffer] == width
	}
	n := 0
	for _, s := range r.layers[:min(most, len(r.layers))] {
		if s.resident == 0 || !keeps(s.normed, s.in) || !keeps(s.scaled, s.in) || !keeps(s.to, s.out) {
			break
		}
		if n++; s.packs {
			break
		}
	}
	return r.layers[:n]
}

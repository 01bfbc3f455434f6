//go:build cuda

package gpu

import (
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/gpu/internal/driver"
	"github.com/millrace-hpc/millrace/internal/stage"
)

var _ stage.Preparer = (*device[float32])(nil)

// Prepare implements [stage.Preparer]. It allocates each executor's buffers, which fixes
// every address in the launches, and then makes their graphs.
func (d *device[T]) Prepare(o stage.Outlook) ([]stage.Choice, error) {
	r, err := d.schedule(o.First, o.End, o.DropFrom)
	if err != nil {
		return nil, err
	}
	tiles := min(ceilDiv(max(o.Rows, 1), tileRows[T]()), r.tiles)
	err = d.context.Do(func(c *driver.Calls) {
		if first := r.layers[0]; first.bySource() != nil && first.resident != 0 {
			d.tune(c, func(e *executor[T]) { d.timeSparseRows(c, e, &r) })
		}
		for _, e := range d.executors {
			c.Drain(e.stream)
			e.reserve(c, tileNeeds[T](tiles, r.widest, r.slot, r.buffers), r.limit)
			if r.slot > 0 {
				continue // the copies of streamed layers come between the launches
			}
			done := 0
			if d.inlet == nil {
				done = len(r.leadIn())
			}
			for first := range e.runs(c, &r, tiles, done) {
				e.record(c, first)
			}
			e.pending = e.pending[:0]
		}
	})
	return r.choices(), err
}

// choices counts the layers that have each variant, in the order in which they first appear.
func (r *schedule) choices() (all []stage.Choice) {
	count := func(kernel string, timed bool) {
		i := slices.IndexFunc(all, func(c stage.Choice) bool { return c.Kernel == kernel && c.Timed == timed })
		if i < 0 {
			i, all = len(all), append(all, stage.Choice{Kernel: kernel, Timed: timed})
		}
		all[i].Layers++
	}
	for _, s := range r.layers {
		if b := s.bySource(); b != nil {
			count(fmt.Sprintf("sparse_rows (up to %d non-zeros a row)", int(min(b.mostEntries, float64(s.In)))), b.timed)
		}
		counted := []choice{{}} // so that a graph counts once for each
		for _, p := range s.Matrices() {
			if !slices.Contains(counted, p.choice) {
				counted = append(counted, p.choice)
				count(string(p.variant), p.timed)
			}
		}
	}
	return all
}

//go:build cuda

package gpu

import (
	"github.com/millrace-hpc/millrace/gpu/internal/driver"
	"github.com/millrace-hpc/millrace/internal/stage"
)

var _ stage.Preparer = (*device[float32])(nil)

// Prepare implements [stage.Preparer]. It allocates each executor's buffers, which fixes
// every address in the launches, and then makes their graphs.
func (d *device[T]) Prepare(o stage.Outlook) error {
	r, err := d.schedule(o.First, o.End, o.DropFrom)
	if err != nil {
		return err
	}
	tiles := min(ceilDiv(max(o.Rows, 1), tileRows[T]()), r.tiles)
	return d.context.Do(func(c *driver.Calls) {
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
}

//go:build cuda

package gpu

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"

	"github.com/millrace-hpc/millrace/gpu/internal/driver"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// An outlet is the sending end of a link, which owns its slots.
type outlet struct {
	linkEnd
	context  *driver.Context
	bytes    int
	exported bool // to another process

	// reading is held shared while an inlet of this process uses the slots. It guards closed.
	reading sync.RWMutex
	closed  bool
}

// Offer implements [stage.Linker].
func (d *device[T]) Offer(to []byte, rows, width int) ([]byte, error) {
	switch {
	case d.context == nil:
		return nil, d.checkOpen()
	case d.disabled.handover:
		return nil, errHandoverDisabled
	case d.outlet != nil:
		return nil, errors.New("the device already has an outlet")
	case rows < 1 || rows > maxBatchBytes || width < 1 || width > sparse.MaxWidth:
		return nil, fmt.Errorf("a link cannot carry %d rows of %d neurons", rows, width)
	}
	o := &outlet{context: d.context, exported: string(to) != process}
	o.offer = offer{Process: process, Rows: rows, Width: width, SlotBytes: ceilDiv(rows, tileRows[T]()) * width * lineBytes}
	rand.Read(o.Seed[:])
	if o.bytes = driver.Footprint(stage.LinkSlots * o.SlotBytes); o.exported {
		o.bytes = ceilDiv(o.bytes, driver.PageBytes) * driver.PageBytes
	}
	// The slots may take half of what the layers leave, if jobs can still run in the rest.
	free := d.budget - d.resident
	if spare := min(free/2, free-d.leastWorkspaces(d.demand.largest)); o.bytes > spare {
		return nil, fmt.Errorf("%v: a link for batches of %d rows needs %d bytes, and only %d can be spared", d.context.Device, rows, o.bytes, max(spare, 0))
	}

	d.outlet, d.budget = o, d.budget-o.bytes
	outlets.Store(o.Seed, o)
	err := d.context.Do(func(c *driver.Calls) {
		d.trimWorkspaces(c, d.resident)
		if o.memory = c.Alloc(o.bytes); o.exported {
			o.Memory = c.ExportMemory(o.memory)
		}
		copier := &d.executors[0].copier
		for i, pattern := range o.pattern() {
			if o.exported {
				o.filled[i], o.Events[i] = c.NewExportedEvent()
			} else {
				o.filled[i] = c.NewEvent(false)
			}
			copier.upload(c, o.tail(stage.Slot(i+1), len(pattern)), [][]byte{pattern})
			c.Record(copier.stream, o.filled[i])
		}
	})
	if err != nil {
		_ = d.CloseOutlet() // its errors would only follow from err
		return nil, err
	}
	return o.encode()
}

// send queues the copy of a computed piece's tiles to a slot, after the rows that out
// already has there, and appends their IDs to it.
func (e *executor[T]) send(c *driver.Calls, o *outlet, slot stage.Slot, out *stage.Rows[T], p *piece, origins []int32, buffer int) {
	if c.Fail(o.check(slot, len(out.IDs)+len(origins), out.Width)); len(origins) == 0 {
		return
	}
	e.appendRows(c, o.slot(slot), len(out.IDs), e.buffers[buffer], nil, 0, len(origins), out.Width)
	for _, origin := range origins {
		out.IDs = append(out.IDs, p.ids[origin])
	}
}

// CloseOutlet implements [stage.Linker].
func (d *device[T]) CloseOutlet() error { return d.closeOutlet(true) }

// closeOutlet frees the slots, unless another process may still have them mapped, which
// makes freeing them undefined. They are then left for the driver to take back with the context.
func (d *device[T]) closeOutlet(inletClosed bool) error {
	o := d.outlet
	if o == nil {
		return nil
	}
	outlets.Delete(o.Seed)
	d.outlet, d.budget = nil, d.budget+o.bytes
	errDrain := d.context.Do(func(c *driver.Calls) {
		for _, e := range d.executors {
			c.Drain(e.stream)
			c.Drain(e.copier.stream)
		}
	})
	if o.exported && !inletClosed {
		return errDrain
	}
	o.reading.Lock()
	defer o.reading.Unlock()
	o.closed = true
	return cmp.Or(errDrain, d.context.Do(func(c *driver.Calls) {
		c.Free(&o.memory)
		for i := range o.filled {
			c.DestroyEvent(&o.filled[i])
		}
	}))
}

//go:build cuda

package gpu

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-hpc/millrace/gpu/internal/driver"
	"github.com/millrace-hpc/millrace/internal/stage"
)

// fillTimeout is how long a slot may take to fill. Its copy was queued on an idle stream
// before the receiver heard of it, so only a sender that has failed takes this long.
const fillTimeout = time.Minute

var errOutletClosed = errors.New("the device that sends to this one has closed its link")

// An inlet is the receiving end of a link.
type inlet struct {
	linkEnd
	// These are nil unless the sender is in this process.
	outlet *outlet
	owner  *driver.Context
}

// Accept implements [stage.Linker].
func (d *device[T]) Accept(ctx context.Context, encoded []byte) error {
	o, err := decodeOffer(encoded)
	switch {
	case err != nil:
		return err
	case d.context == nil:
		return d.checkOpen()
	case d.disabled.handover:
		return errHandoverDisabled
	case d.inlet != nil:
		return errors.New("the device already has an inlet")
	}
	in := &inlet{linkEnd: linkEnd{offer: o}}
	if o.Process == process {
		found, ok := outlets.Load(o.Seed)
		if !ok {
			return errOutletClosed
		}
		in.outlet = found.(*outlet)
		in.owner = in.outlet.context
	}
	d.inlet = in
	err = d.context.Do(func(c *driver.Calls) {
		in.use(c, func() {
			if in.outlet != nil {
				in.linkEnd = in.outlet.linkEnd
				c.ReachPeer(in.owner)
			} else {
				in.memory = c.ImportMemory(o.Memory)
				for i, handle := range o.Events {
					in.filled[i] = c.ImportEvent(handle)
				}
			}
			in.prove(ctx, c, &d.executors[0].copier)
		})
	})
	if err != nil {
		_ = d.CloseInlet() // its errors would only follow from err
	}
	return err
}

// use calls f, which may use the slots and must leave no copy from them in flight.
func (in *inlet) use(c *driver.Calls, f func()) {
	if o := in.outlet; o != nil {
		o.reading.RLock()
		defer o.reading.RUnlock()
		if o.closed {
			c.Fail(errOutletClosed)
			return
		}
	}
	f()
}

// prove reads the pattern from each slot in the way that a job reads rows. It begins
// with the last to be written, which is the likeliest to show an event that orders nothing.
func (in *inlet) prove(ctx context.Context, c *driver.Calls, copier *copier) {
	patterns := in.pattern()
	got := make([]byte, len(patterns[0]))
	scratch := c.Alloc(len(got))
	defer c.Free(&scratch)
	defer c.Drain(copier.stream)
	for i, want := range slices.Backward(patterns[:]) {
		slot := stage.Slot(i + 1)
		in.awaitFilled(ctx, c, slot)
		c.Copy(copier.stream, scratch, in.tail(slot, len(got)), in.owner, len(got))
		if copier.download(c, [][]byte{got}, scratch); !bytes.Equal(got, want) {
			c.Fail(fmt.Errorf("the test pattern did not arrive intact through slot %d of the link", slot))
		}
	}
}

var _ stage.InletTimer = (*device[float32])(nil)

// TimeInlet implements [stage.InletTimer].
func (d *device[T]) TimeInlet() (took time.Duration, err error) {
	in, e := d.inlet, d.executors[0]
	if in == nil {
		return 0, errors.New("the device has no inlet")
	}
	err = d.context.Do(func(c *driver.Calls) {
		in.use(c, func() {
			// The workspace may not have room for a slot, so a part of it stands for the whole.
			bytes := min(in.SlotBytes, d.workspaceLimit()/2)
			e.reserve(c, needs{front: bytes}, d.workspaceLimit())
			part := e.fastest(c, func() { c.Copy(e.stream, e.buffers[front], in.slot(1), in.owner, bytes) })
			took = time.Duration(float64(part) * float64(in.SlotBytes) / float64(bytes))
		})
	})
	return took, err
}

// awaitFilled waits for a slot's event. It polls, since a stream or a thread that waited
// for the event of a process that has died might never be freed.
func (in *inlet) awaitFilled(ctx context.Context, c *driver.Calls, slot stage.Slot) {
	for began := time.Now(); !c.Passed(in.filled[slot-1]) && c.OK(); {
		c.Fail(context.Cause(ctx))
		switch waited := time.Since(began); {
		case waited > fillTimeout:
			c.Fail(fmt.Errorf("cuEventQuery: the device that sends to this one has not filled a slot in %v", fillTimeout))
		case waited > 200*time.Microsecond: // a sleep would outlast most copies
			time.Sleep(waited / 8)
		}
	}
}

// receive brings a piece from the inlet's slots into the front buffer, and gives back
// each slot that it has emptied.
func (e *executor[T]) receive(ctx context.Context, c *driver.Calls, in *inlet, p *piece, read func(stage.Slot) error) {
	in.use(c, func() {
		defer c.Drain(e.stream)
		rows := 0
		for _, s := range p.segments {
			in.awaitFilled(ctx, c, s.slot)
			from := in.slot(s.slot) + driver.Pointer(s.first/tileRows[T]()*in.Width*lineBytes)
			e.appendRows(c, e.buffers[front], rows, from, in.owner, e.buffers[back], s.rows, in.Width)
			rows += s.rows
		}
	})
	for _, s := range p.segments {
		if s.last && c.OK() {
			c.Fail(read(s.slot))
		}
	}
	c.Record(e.stream, e.began)
	e.enrol(c, p)
}

// CloseInlet implements [stage.Linker].
func (d *device[T]) CloseInlet() error {
	in := d.inlet
	if d.inlet = nil; in == nil || in.outlet != nil {
		return nil
	}
	return d.context.Do(func(c *driver.Calls) {
		c.CloseImported(&in.memory)
		for i := range in.filled {
			c.DestroyEvent(&in.filled[i])
		}
	})
}

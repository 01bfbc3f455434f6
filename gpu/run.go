//go:build cuda

package gpu

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-hpc/millrace/gpu/internal/driver"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// Run implements [stage.Device].
func (d *device[T]) Run(ctx context.Context, job stage.Job[T]) (time.Duration, error) {
	return d.RunLinked(ctx, job, stage.Slots{})
}

// RunLinked implements [stage.Linker].
func (d *device[T]) RunLinked(ctx context.Context, job stage.Job[T], slots stage.Slots) (spent time.Duration, err error) {
	if err := stage.CheckJob(ctx, job); err != nil {
		return 0, err
	}
	r, err := d.schedule(job.First, job.End, job.DropFrom)
	if err != nil {
		return 0, err
	}
	if width := r.last().Out; job.Top != 0 && (!job.IDsOnly || slots.Out != 0 || !d.Info().FindsBest(job.Top, width)) {
		return 0, fmt.Errorf("this job cannot have the device find the best %d of %d classes", job.Top, width)
	}
	if slots.In == nil {
		err = stage.CheckRows(job.In, r.layers[0].In)
	}
	if err := cmp.Or(err, d.checkSlots(&job, &r, slots)); err != nil {
		return 0, err
	}
	for i, slot := range slots.In {
		if len(job.In[i].IDs) == 0 {
			if err := slots.Read(slot); err != nil {
				return 0, err
			}
		}
	}
	e := <-d.idle
	defer func() { d.idle <- e }()

	*job.Out = stage.Rows[T]{Width: r.last().Out, IDs: job.Out.IDs[:0], Values: job.Out.Values[:0], Best: sparse.Best[T]{Top: job.Top}}
	err = d.context.Do(func(c *driver.Calls) {
		// However the job ends, the host's memory must no longer be read.
		defer c.Drain(e.copier.stream)
		for p, err := range pieces(&e.piece, job.In, slots.In, r.tiles*tileRows[T](), r.tiles*r.widest*lineBytes) {
			if c.Fail(err); c.OK() {
				spent += d.runPiece(ctx, c, e, &job, &r, p, slots)
			}
			if !c.OK() || ctx.Err() != nil {
				c.Drain(e.stream)
				return
			}
		}
		if slots.Out != 0 {
			// The job does not wait for its slot to be filled. The receiver does.
			c.Record(e.stream, d.outlet.filled[slots.Out-1])
		} else if slots.In != nil {
			sortRows(job.Out)
		}
		slices.Sort(job.Out.Overflowed)
	})
	if err != nil {
		return 0, err
	}
	return spent, context.Cause(ctx)
}

// runPiece appends the results of a piece to the job's, and returns the time in kernels.
func (d *device[T]) runPiece(ctx context.Context, c *driver.Calls, e *executor[T], job *stage.Job[T], r *schedule, p *piece, slots stage.Slots) time.Duration {
	c.Drain(e.stream) // the last piece may still be on its way to a slot
	tiles, done := ceilDiv(len(p.ids), tileRows[T]()), 0
	if need := tileNeeds[T](tiles, r.widest, r.slot, r.buffers); slots.In == nil {
		done = e.upload(c, r, p, need)
	} else {
		e.reserve(c, need, r.limit)
		e.receive(ctx, c, d.inlet, p, slots.Read)
	}

	var want wanted
	if slots.Out == 0 {
		want = wanted{values: !job.IDsOnly, overflow: job.IDsOnly, top: job.Top}
	}
	if e.compute(ctx, c, r, tiles, done, want); !c.OK() || ctx.Err() != nil {
		return 0
	}
	spent := d.credit(c.Elapsed(e.began, e.ended))
	if origins := e.survivors(c, p); slots.Out == 0 {
		e.fetch(c, job, p, origins, r.spare)
	} else {
		e.send(c, d.outlet, slots.Out, job.Out, p, origins, r.last().result())
	}
	return spent
}

// credit returns the part of the last took that no other executor has been credited
// with, so that kernels which overlap are not counted twice.
func (d *device[T]) credit(took time.Duration) time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	took = min(took, now.Sub(d.lastDone))
	d.lastDone = now
	return took
}

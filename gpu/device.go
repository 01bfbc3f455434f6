//go:build cuda

package gpu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/millrace-hpc/millrace/gpu/internal/driver"
	"github.com/millrace-hpc/millrace/internal/residual"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// Built reports whether the program was built with the tag cuda.
const Built = true

const (
	// depth is the number of executors. While one job computes, another is copied.
	depth = 2
	// A job of maxBatchRows fills any GPU. More rows, or activations of more than
	// maxBatchBytes, would only cost host memory and overlap.
	maxBatchRows  = 1 << 15
	maxBatchBytes = 4 << 30
	// maxChunk is the size of a copier's buffers, unless the device is tiny.
	maxChunk = 8 << 20
)

type device[T sparse.Float] struct {
	context *driver.Context
	name    string
	kernels kernels

	budget   int // bytes of device memory that this rank may hold
	resident int // how many of them layers hold; the executors split the rest
	layers   map[int]*layer
	demand   demand

	executors [depth]*executor[T]
	idle      chan *executor[T]

	mu       sync.Mutex // guards lastDone
	lastDone time.Time  // when kernels last finished, in any executor
}

func devices() ([]ID, error) {
	found, err := driver.Devices()
	var ids []ID
	for _, d := range found {
		ids = append(ids, ID{UUID: d.UUID, Name: d.Name})
	}
	return ids, err
}

// open takes its budget from free memory if that is zero. Tests give a small
// one, to reach streaming and pieces on any device.
func open[T sparse.Float](id ID, options Options, budget int) (stage.Device[T], error) {
	found, err := driver.Devices()
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(found, func(d driver.Device) bool { return d.UUID == id.UUID })
	if i < 0 {
		return nil, fmt.Errorf("this process sees no CUDA device with the UUID %q", id.UUID)
	}
	d := &device[T]{name: "cuda (" + found[i].Name, layers: map[int]*layer{}, idle: make(chan *executor[T], depth)}
	if options.Ranks > 1 {
		d.name += fmt.Sprintf(", shared by %d ranks", options.Ranks)
	}
	d.name += ")"
	for i := range d.executors {
		d.executors[i] = &executor[T]{kernels: &d.kernels}
		d.idle <- d.executors[i]
	}

	if d.context, err = found[i].Retain(); driver.Refused(err) {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	} else if err != nil {
		return nil, err
	}
	err = d.context.Do(func(c *driver.Calls) {
		d.kernels = loadKernels[T](c)
		// An eighth is left for the driver, and for the contexts of ranks that
		// have yet to open the device.
		d.budget = cmp.Or(budget, ownPart(found[i].Name, c.FreeBytes())/8*7/max(options.Ranks, 1))
		for _, e := range d.executors {
			e.open(c, min(max(d.budget/64, 1<<10), maxChunk))
		}
	})
	if err != nil {
		_ = d.Close() // its errors would only follow from err
		return nil, err
	}
	return d, nil
}

// Info implements [stage.Device].
func (d *device[T]) Info() stage.Info {
	return stage.Info{Name: d.name, Depth: depth, TileRows: stripeTiles * tileRows[T]()}
}

// A route is the layers of a job, and what they ask of a workspace.
type route struct {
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
}

func (d *device[T]) route(first, end int) (route, error) {
	r := route{limit: (d.budget - d.resident) / depth}
	if err := d.checkOpen(); err != nil {
		return r, err
	}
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
		r.layers, r.blocks = append(r.layers, stop{l, sums, blocks.Inside()}), r.blocks || l.residual > 0
		r.widest, r.slot = max(r.widest, l.in, l.out), max(r.slot, len(l.streamed))
	}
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

// BatchRows implements [stage.Device].
func (d *device[T]) BatchRows(first, end int) int {
	r, _ := d.route(first, end) // Run reports it
	return max(r.tiles, 1) * tileRows[T]()
}

// Run implements [stage.Device].
func (d *device[T]) Run(ctx context.Context, job stage.Job[T]) (spent time.Duration, err error) {
	if err := stage.CheckJob(ctx, job); err != nil {
		return 0, err
	}
	r, err := d.route(job.First, job.End)
	if err != nil {
		return 0, err
	}
	if err := stage.CheckRows(job.In, r.layers[0].in); err != nil {
		return 0, err
	}
	e := <-d.idle
	defer func() { d.idle <- e }()

	*job.Out = stage.Rows[T]{Width: r.layers[len(r.layers)-1].out, IDs: job.Out.IDs[:0], Values: job.Out.Values[:0]}
	err = d.context.Do(func(c *driver.Calls) {
		// However the job ends, nothing may be in flight when the executor is next
		// used, or freed.
		defer c.Drain(e.stream)
		defer c.Drain(e.copier.stream)
		for p := range pieces(&e.piece, job.In, r.tiles*tileRows[T](), r.tiles*r.widest*lineBytes) {
			result := e.compute(ctx, c, &job, &r, p)
			if !c.OK() || ctx.Err() != nil {
				break
			}
			spent += d.credit(c.Elapsed(e.began, e.ended))
			e.fetch(c, &job, p, result)
		}
	})
	if err != nil {
		return 0, err
	}
	return spent, context.Cause(ctx)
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

func (d *device[T]) checkOpen() error {
	if d.context == nil {
		return errors.New("the device is closed")
	}
	return nil
}

// Close implements [stage.Device].
func (d *device[T]) Close() error {
	if d.context == nil {
		return nil
	}
	err := d.context.Do(func(c *driver.Calls) {
		for index := range d.layers {
			d.remove(c, index)
		}
		for _, e := range d.executors {
			e.close(c)
		}
		c.UnloadModule(&d.kernels.module)
	})
	err = cmp.Or(err, d.context.Release())
	d.context = nil
	return err
}

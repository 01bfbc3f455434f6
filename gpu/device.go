//go:build cuda

package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/millrace-hpc/millrace/gpu/internal/driver"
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
	// mostBest bounds the best classes that the device finds, since each takes a pass over the rows.
	mostBest = 32
	// maxChunk is the size of a copier's buffers, unless the device is tiny.
	maxChunk = 8 << 20
)

type device[T sparse.Float] struct {
	context  *driver.Context
	name     string
	kernels  kernels
	disabled disabled
	tuner    tuner

	budget   int // bytes of device memory that this rank may hold, besides an outlet
	resident int // how many of them layers hold; the executors split the rest
	layers   map[int]*layer
	demand   demand

	executors [depth]*executor[T]
	idle      chan *executor[T]

	registered []*driver.Registration // inputs that are read in place
	inlet      *inlet
	outlet     *outlet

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
	if d.disabled, err = readDisabled(); err != nil {
		return nil, err
	}
	d.tuner = tuner{opened: time.Now(), fastest: map[shape]variant{}}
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
			e.open(c, min(max(d.budget/64, 1<<10), maxChunk), !d.disabled.graphs)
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
	return stage.Info{Name: d.name, Depth: depth, TileRows: stripeTiles * tileRows[T](), MostBest: mostBest}
}

// Footprint implements [stage.Sized]. Layers that find no room on the device wait in host memory.
func (d *device[T]) Footprint() stage.Footprint {
	return stage.Footprint{Layer: 1, Own: float64(d.budget / 4 * 3)}
}

// SetThreads implements [stage.Sized]. No thread of the host computes.
func (d *device[T]) SetThreads(int) {}

// BatchRows implements [stage.Device].
func (d *device[T]) BatchRows(first, end int) int {
	r, _ := d.schedule(first, end, end) // Run reports it
	return max(r.tiles, 1) * tileRows[T]()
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
	errLinks := cmp.Or(d.CloseInlet(), d.closeOutlet(false))
	err := d.context.Do(func(c *driver.Calls) {
		for index := range d.layers {
			d.remove(c, index)
		}
		for _, e := range d.executors {
			e.close(c)
		}
		c.UnloadModule(&d.kernels.module)
	})
	for _, r := range d.registered {
		err = cmp.Or(err, r.Release())
	}
	err = cmp.Or(errLinks, err, d.context.Release())
	d.context, d.registered = nil, nil
	return err
}

package cpu

import (
	"cmp"
	"fmt"
	"runtime"
	"sync/atomic"

	"github.com/millrace-hpc/millrace/internal/memory/spare"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// maxThreads is far more than any machine's cores.
const maxThreads = 4096

// Options configure a device. The zero value is the fastest.
type Options struct {
	// Threads is how many goroutines compute at once. Zero means GOMAXPROCS.
	Threads int
	// Kernel is one of [Kernels], or empty for the first.
	Kernel string
}

type device[T sparse.Float] struct {
	kernels kernelSet[T]
	caches  layout.Caches
	layers  map[int]*program.Layer[*product[T]]
	weights arena
	// threads holds a pool for each thread that is not computing.
	threads chan *pool[T]
	// queued counts the goroutines that have rows to compute, and wait for a thread.
	queued       atomic.Int32
	spareOutputs spare.List[T]
}

// Open returns a device for a pipeline, which computes in precision T.
func Open[T sparse.Float](options Options) (stage.Device[T], error) {
	if options.Threads < 0 || options.Threads > maxThreads {
		return nil, fmt.Errorf("%d threads is outside 1..%d", options.Threads, maxThreads)
	}
	kernels, err := chooseKernels[T](options.Kernel)
	if err != nil {
		return nil, err
	}
	threads := make(chan *pool[T], cmp.Or(options.Threads, runtime.GOMAXPROCS(0)))
	for range cap(threads) {
		threads <- new(pool[T])
	}
	return &device[T]{
		kernels: kernels, caches: layout.HostCaches(), layers: map[int]*program.Layer[*product[T]]{},
		threads: threads, spareOutputs: make(spare.List[T], 2*cap(threads)),
	}, nil
}

func (d *device[T]) Info() stage.Info {
	n, noun := cap(d.threads), "threads"
	if n == 1 {
		noun = "thread"
	}
	return stage.Info{
		Name:     fmt.Sprintf("cpu (%s, %d %s)", d.kernels.name, n, noun),
		Rounding: d.kernels.rounding,
		// A second job takes up the threads that fall idle as the first ends.
		Depth:    min(n, 2),
		TileRows: n * d.kernels.vectorLanes(),
		MostBest: mostBest,
	}
}

func (d *device[T]) Load(index int, layer *layout.Layer) error {
	if err := stage.CheckLayer(layer); err != nil {
		return err
	}
	compiled, err := d.compileLayer(index, layer)
	if err == nil {
		d.layers[index] = compiled
	}
	return err
}

func (d *device[T]) Unload(index int) error {
	delete(d.layers, index)
	return nil
}

// BatchRows is the same for any layers: a job's rows pass through in tiles, so
// a large one takes no more memory, and ends with fewer part-filled tiles.
func (d *device[T]) BatchRows(_, _ int) int { return cap(d.threads) << 15 }

func (d *device[T]) Close() error {
	clear(d.layers)
	d.weights, d.spareOutputs = arena{}, nil
	for range cap(d.threads) {
		<-d.threads
		d.threads <- new(pool[T])
	}
	return nil
}

//go:build cuda

package gpu

import (
	"context"
	"iter"
	"math"
	mathbits "math/bits"
	"time"

	"github.com/millrace-hpc/millrace/gpu/internal/driver"
	"github.com/millrace-hpc/millrace/sparse"
)

// paceLayers is how many layers lie between an executor's checks for cancellation.
// The host stays one to two such runs ahead of the device: far enough that the
// device never waits for it, and near enough that a cancelled job ends soon.
const paceLayers = 32

// An executor runs one job at a time, in device memory of its own. Its kernels and its
// copies have a CUDA stream each. A device has two, so that one job's copies overlap
// the other's kernels.
type executor[T sparse.Float] struct {
	kernels *kernels
	launcher
	copier copier
	workspace

	copied       driver.Event    // rows or a layer have reached the device
	vacated      [2]driver.Event // kernels have finished with each slot
	paced        [2]driver.Event
	began, ended driver.Event // around a piece's kernels

	// Host arrays, kept from job to job.
	piece  piece
	roster []int32
	places []int32
	ranked []ranked[T]
	rows   [][]byte
}

func (e *executor[T]) events() []*driver.Event {
	return []*driver.Event{&e.copied, &e.vacated[0], &e.vacated[1], &e.paced[0], &e.paced[1], &e.began, &e.ended}
}

func (e *executor[T]) open(c *driver.Calls, chunk int, graphs bool) {
	if e.stream = c.NewStream(); graphs {
		e.series = map[int]*series{}
	}
	e.copier.open(c, chunk)
	for _, event := range e.events() {
		*event = c.NewEvent(event == &e.began || event == &e.ended)
	}
}

// vacate frees the workspace, from which the last job may still be filling a link's slot.
func (e *executor[T]) vacate(c *driver.Calls) {
	c.Drain(e.stream)
	e.resize(c, needs{})
}

func (e *executor[T]) close(c *driver.Calls) {
	e.vacate(c)
	for _, event := range e.events() {
		c.DestroyEvent(event)
	}
	e.copier.close(c)
	e.launcher.close(c)
}

// enrol starts the roster, which tracks the row of the piece that is at each place.
func (e *executor[T]) enrol(c *driver.Calls, p *piece) {
	e.add(e.kernels.enrol, ceilDiv(len(p.ids), rowThreads), e.arg(roster), e.arg(masks), uint64(len(p.ids)))
	e.flush(c)
}

// compute takes a piece that has been through done layers through the rest, and gets
// ready what the host wants of it. If a call fails or ctx ends, work may be in flight.
func (e *executor[T]) compute(ctx context.Context, c *driver.Calls, r *schedule, tiles, done int, want wanted) {
	lap := 0
	for first := range e.runs(c, r, tiles, done) {
		c.Record(e.stream, e.paced[lap])
		if c.Await(e.paced[lap^1]); !c.OK() || ctx.Err() != nil {
			e.pending = e.pending[:0]
			return
		}
		e.replay(c, first)
		lap ^= 1
	}
	e.addResults(r, tiles, want)
	e.flush(c)
	c.Record(e.stream, e.ended)
	c.Await(e.ended)
}

// runs adds the launches that follow done layers, paceLayers layers at a time. After each such
// run it yields the index of its first layer. If there is no run, a pack may be left pending.
func (e *executor[T]) runs(c *driver.Calls, r *schedule, tiles, done int) iter.Seq[int] {
	return func(yield func(int) bool) {
		// Grids are sized for a power of two, so that pieces of about one size share graphs.
		whole := window{tiles: 1 << mathbits.Len(uint(tiles-1)), roster: e.arg(roster)}
		if done > 0 {
			e.addPack(whole, &r.layers[done-1])
		}
		turn := 0
		for first := done; first < len(r.layers); first += paceLayers {
			for i := first; i < min(first+paceLayers, len(r.layers)); i++ {
				s := &r.layers[i]
				if s.resident != 0 {
					e.addLayer(whole, s, s.resident)
				} else {
					e.streamLayer(c, whole, s, turn)
					turn ^= 1
				}
				e.addPack(whole, s)
			}
			if !yield(r.first + first) {
				return
			}
		}
	}
}

// streamLayer queues the copy of a layer into a slot, and then its kernels. The copy
// overlaps the kernels of the streamed layer before.
func (e *executor[T]) streamLayer(c *driver.Calls, w window, s *stop, turn int) {
	e.flush(c)
	slot := e.buffers[slot0+turn]
	c.After(e.copier.stream, e.vacated[turn])
	c.Upload(e.copier.stream, slot, s.streamed)
	e.awaitCopies(c)
	e.addLayer(w, s, slot)
	e.flush(c)
	c.Record(e.stream, e.vacated[turn])
}

// awaitCopies holds later kernels until the copies queued so far have ended.
func (e *executor[T]) awaitCopies(c *driver.Calls) {
	c.Record(e.copier.stream, e.copied)
	c.After(e.stream, e.copied)
}

// fastest calls queue a few times, and returns the least time that what it queued took the device.
func (e *executor[T]) fastest(c *driver.Calls, queue func()) time.Duration {
	const runs = 2 // the first may load a kernel, or map memory
	least := time.Duration(math.MaxInt64)
	for range runs {
		c.Record(e.stream, e.began)
		queue()
		c.Record(e.stream, e.ended)
		c.Drain(e.stream)
		least = min(least, c.Elapsed(e.began, e.ended))
	}
	return max(least, 1)
}

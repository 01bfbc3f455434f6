//go:build cuda

package gpu

import (
	"context"
	"slices"

	"github.com/millrace-hpc/millrace/gpu/internal/driver"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// paceLayers is how many layers lie between an executor's checks for cancellation.
// The host stays one to two such runs ahead of the device: far enough that the
// device never waits for it, and near enough that a cancelled job ends soon.
const paceLayers = 32

// packsAfter reports whether to pack, which moves live rows into the places of dead
// ones, after the nth layer or residual block that may drop rows.
// Rows die early or hardly at all, and a pack costs two launches.
func packsAfter(n int) bool { return n <= 16 && n%2 == 0 || n%32 == 0 }

// An executor runs one job at a time, in device memory of its own. Its kernels and its
// copies have a CUDA stream each. A device has two, so that one job's copies overlap
// the other's kernels.
type executor[T sparse.Float] struct {
	kernels *kernels
	stream  driver.Stream
	copier  copier
	workspace

	copied       driver.Event    // rows or a layer have reached the device
	vacated      [2]driver.Event // kernels have finished with each slot
	paced        [2]driver.Event
	began, ended driver.Event // around a piece's kernels

	// Host arrays, kept from job to job.
	piece  piece
	roster []int32
	place  []int32
	rows   [][]byte
}

func (e *executor[T]) events() []*driver.Event {
	return []*driver.Event{&e.copied, &e.vacated[0], &e.vacated[1], &e.paced[0], &e.paced[1], &e.began, &e.ended}
}

func (e *executor[T]) open(c *driver.Calls, chunk int) {
	e.stream = c.NewStream()
	e.copier.open(c, chunk)
	for _, event := range e.events() {
		*event = c.NewEvent(event == &e.began || event == &e.ended)
	}
}

func (e *executor[T]) close(c *driver.Calls) {
	e.resize(c, needs{})
	for _, event := range e.events() {
		c.DestroyEvent(event)
	}
	e.copier.close(c)
	c.DestroyStream(&e.stream)
}

// compute runs a piece through a job's layers, and returns the buffer in which
// that leaves dense rows. If a call fails or ctx ends, work may be in flight.
func (e *executor[T]) compute(ctx context.Context, c *driver.Calls, job *stage.Job[T], r *route, p *piece) (result int) {
	tiles := ceilDiv(len(p.ids), tileRows[T]())
	input := p.bytes()
	need := tileNeeds[T](tiles, r.widest, r.slot, r.blocks)
	need[back] = max(need[back], totalBytes(input))
	e.reserve(c, need, r.limit)

	e.copier.upload(c, e.buffers[back], input)
	e.awaitCopies(c)
	c.Record(e.stream, e.began)
	e.makeTiles(c, p, tiles, r.layers[0].in)

	// in holds the rows, and entered what entered the residual block that is under way.
	in, entered := front, noBuffer
	turn, drops := 0, 0
	for i, s := range r.layers {
		if i%paceLayers == 0 {
			lap := i / paceLayers % 2
			c.Record(e.stream, e.paced[lap])
			if c.Await(e.paced[lap^1]); !c.OK() || ctx.Err() != nil {
				return in
			}
		}
		var live uint64 // where the layer's last kernel marks live rows, if a pack follows
		if job.First+i >= job.DropFrom && !s.inside {
			if drops++; packsAfter(drops) || i == len(r.layers)-1 {
				live = e.arg(masks)
			}
		}

		if s.residual > 0 {
			entered = in
		}
		if s.layerNorm {
			out := vacant(in, entered)
			c.Launch(e.stream, e.kernels.layerNorm, tiles, e.arg(in), e.arg(out), uint64(s.in), e.arg(roster), s.epsilon)
			in = out
		}
		out := vacant(in, entered)
		if s.resident != 0 {
			e.multiply(c, s, s.resident, in, out, tiles, live)
		} else {
			// The copy overlaps the kernels of the streamed layer before.
			slot := e.buffers[slot0+turn]
			c.After(e.copier.stream, e.vacated[turn])
			c.Upload(e.copier.stream, slot, s.streamed)
			e.awaitCopies(c)
			e.multiply(c, s, slot, in, out, tiles, live)
			c.Record(e.stream, e.vacated[turn])
			turn ^= 1
		}
		e.finish(c, s, out, entered, tiles, live)
		if live != 0 {
			e.pack(c, out, s.out, len(p.ids))
		}
		if in = out; s.sums {
			entered = noBuffer
		}
	}

	out := vacant(in, noBuffer)
	if width := job.Out.Width; !job.IDsOnly {
		c.Launch(e.stream, e.kernels.fromTiles, tiles*ceilDiv(width, warpThreads),
			e.arg(in), e.arg(out), uint64(width), e.arg(roster))
	}
	c.Record(e.stream, e.ended)
	c.Await(e.ended)
	return out
}

// awaitCopies holds later kernels until the copies queued so far have ended.
func (e *executor[T]) awaitCopies(c *driver.Calls) {
	c.Record(e.copier.stream, e.copied)
	c.After(e.stream, e.copied)
}

// makeTiles turns the uploaded piece, in the back buffer, into tiles in the front
// buffer. It also starts the roster, which tracks the input row at each place.
func (e *executor[T]) makeTiles(c *driver.Calls, p *piece, tiles, width int) {
	rows := len(p.ids)
	c.Launch(e.stream, e.kernels.enrol, ceilDiv(rows, rowThreads), e.arg(roster), e.arg(masks), uint64(rows))
	if len(p.start) == 0 {
		c.Launch(e.stream, e.kernels.toTiles, tiles*ceilDiv(width, warpThreads),
			e.arg(back), e.arg(front), uint64(width), e.arg(roster))
		return
	}
	values := e.arg(back) + uint64(8*len(p.start))
	indices := values + uint64(totalBytes(p.values))
	c.Clear(e.stream, e.buffers[front], tiles*width*lineBytes)
	c.Launch(e.stream, e.kernels.scatter, ceilDiv(rows, rowThreads/warpThreads),
		e.arg(front), uint64(width), uint64(rows), e.arg(back), indices, values)
}

// finishes reports whether a layer needs the kernel of that name.
func (s stop) finishes() bool { return s.activation != sparse.ReLU || s.sums }

// multiply queues the product of a layer, whose image is at m, for at most the given tiles.
func (e *executor[T]) multiply(c *driver.Calls, layer stop, m driver.Pointer, in, out, tiles int, live uint64) {
	if layer.finishes() || layer.softmax != 0 {
		live = 0
	}
	launch := func(k driver.Kernel, blocks int, s section) {
		if s.count > 0 {
			at := func(offset int) uint64 { return uint64(m) + uint64(offset) }
			c.Launch(e.stream, k, blocks,
				e.arg(in), e.arg(out), uint64(layer.in), uint64(layer.out), e.arg(roster), live, layer.lo, layer.hi,
				uint64(s.count), at(s.heads), at(s.source), at(s.weights))
		}
	}
	launch(e.kernels.block, ceilDiv(ceilDiv(tiles, stripeTiles)*layer.panels.count, blockThreads/warpThreads), layer.panels)
	launch(layer.gather, tiles*ceilDiv(layer.neurons.count, layer.gatherNeurons), layer.neurons)
}

// finish queues the steps that follow a layer's product, which work in place.
func (e *executor[T]) finish(c *driver.Calls, s stop, values, entered, tiles int, live uint64) {
	if s.finishes() {
		var addend, marks uint64
		if s.sums {
			addend = e.arg(entered)
		}
		if s.softmax == 0 {
			marks = live
		}
		c.Launch(e.stream, e.kernels.finish, tiles*ceilDiv(s.out, finishNeurons),
			e.arg(values), addend, uint64(s.out), e.arg(roster), marks, uint64(s.activation), s.slope, s.limit)
	}
	if s.softmax != 0 {
		c.Launch(e.stream, e.kernels.softmax, tiles, e.arg(values), uint64(s.out), e.arg(roster), live, uint64(s.softmax))
	}
}

// pack queues the dropping of dead rows from a buffer that has at most the given rows.
func (e *executor[T]) pack(c *driver.Calls, buffer, width, rows int) {
	c.Launch(e.stream, e.kernels.planPack, 1, e.arg(roster), e.arg(masks), e.arg(moves))
	warps := ceilDiv(rows, 2*warpThreads) * ceilDiv(width, packSpan)
	c.Launch(e.stream, e.kernels.pack, ceilDiv(warps, packThreads/warpThreads),
		e.arg(buffer), uint64(width), e.arg(roster), e.arg(moves))
}

// fetch appends a computed piece's rows to the job's output, in order of ID.
func (e *executor[T]) fetch(c *driver.Calls, job *stage.Job[T], p *piece, result int) {
	e.roster = sized(e.roster, rosterHead+len(p.ids))
	if e.copier.download(c, [][]byte{raw.Bytes(e.roster)}, e.buffers[roster]); !c.OK() {
		return
	}
	origins := e.roster[rosterHead:][:e.roster[0]]

	// place says where on the device each input row now is, plus one.
	e.place = sized(e.place, len(p.ids))
	clear(e.place)
	for at, origin := range origins {
		e.place[origin] = int32(at + 1)
	}
	out := job.Out
	if !job.IDsOnly {
		out.Values = sized(out.Values, (len(out.IDs)+len(origins))*out.Width)
	}
	e.rows = sized(e.rows, len(origins))
	for row, at := range e.place {
		if at == 0 {
			continue
		}
		if !job.IDsOnly {
			e.rows[at-1] = raw.Bytes(out.Row(len(out.IDs)))
		}
		out.IDs = append(out.IDs, p.ids[row])
	}
	e.copier.download(c, e.rows, e.buffers[result])
	clear(e.rows) // so that they are empty for IDsOnly, and keep no output alive
}

// sized returns s with length n, keeping what it holds.
func sized[E any](s []E, n int) []E { return slices.Grow(s, max(n-len(s), 0))[:n] }

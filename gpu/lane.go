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

// paceLayers is how many layers lie between a lane's checks for cancellation.
// The host stays one to two such runs ahead of the device: far enough that the
// device never waits for it, and near enough that a cancelled job ends soon.
const paceLayers = 32

// packsAfter reports whether to pack after the nth layer that may drop rows.
// Rows die early or hardly at all, and a pack costs two launches.
func packsAfter(n int) bool { return n <= 16 && n%2 == 0 || n%32 == 0 }

// A lane runs one job at a time. Its kernels and its copies have a stream each.
type lane[T sparse.Float] struct {
	kernels *kernels
	stream  driver.Stream
	link    link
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

func (l *lane[T]) events() []*driver.Event {
	return []*driver.Event{&l.copied, &l.vacated[0], &l.vacated[1], &l.paced[0], &l.paced[1], &l.began, &l.ended}
}

func (l *lane[T]) open(c *driver.Calls, chunk int) {
	l.stream = c.NewStream()
	l.link.open(c, chunk)
	for _, e := range l.events() {
		*e = c.NewEvent(e == &l.began || e == &l.ended)
	}
}

func (l *lane[T]) close(c *driver.Calls) {
	l.resize(c, needs{})
	for _, e := range l.events() {
		c.DestroyEvent(e)
	}
	l.link.close(c)
	c.DestroyStream(&l.stream)
}

// compute runs a piece through a job's layers, and returns the buffer in which
// that leaves dense rows. If a call fails or ctx ends, work may be in flight.
func (l *lane[T]) compute(ctx context.Context, c *driver.Calls, job *stage.Job[T], r *route, p *piece) (result int) {
	tiles := ceilDiv(len(p.ids), tileRows[T]())
	input := p.bytes()
	need := tileNeeds[T](tiles, r.widest, r.slot)
	need[back] = max(need[back], totalBytes(input))
	l.reserve(c, need, r.limit)

	l.link.upload(c, l.buffers[back], input)
	l.awaitCopies(c)
	c.Record(l.stream, l.began)
	l.makeTiles(c, p, tiles, r.layers[0].in)

	in, out, turn := front, back, 0
	firstDrop := max(job.DropFrom, job.First) - job.First
	for i, layer := range r.layers {
		if i%paceLayers == 0 {
			lap := i / paceLayers % 2
			c.Record(l.stream, l.paced[lap])
			if c.Await(l.paced[lap^1]); !c.OK() || ctx.Err() != nil {
				return out
			}
		}
		packs := i >= firstDrop && (packsAfter(i-firstDrop+1) || i == len(r.layers)-1)
		if layer.resident != 0 {
			l.apply(c, layer, layer.resident, in, out, tiles, packs)
		} else {
			// The copy overlaps the kernels of the streamed layer before.
			slot := l.buffers[slot0+turn]
			c.After(l.link.stream, l.vacated[turn])
			c.Upload(l.link.stream, slot, layer.streamed)
			l.awaitCopies(c)
			l.apply(c, layer, slot, in, out, tiles, packs)
			c.Record(l.stream, l.vacated[turn])
			turn ^= 1
		}
		if packs {
			l.pack(c, out, layer.out, len(p.ids))
		}
		in, out = out, in
	}

	if width := job.Out.Width; !job.IDsOnly {
		c.Launch(l.stream, l.kernels.fromTiles, tiles*ceilDiv(width, warpThreads),
			l.arg(in), l.arg(out), uint64(width), l.arg(roster))
	}
	c.Record(l.stream, l.ended)
	c.Await(l.ended)
	return out
}

// awaitCopies holds later kernels until the copies queued so far have ended.
func (l *lane[T]) awaitCopies(c *driver.Calls) {
	c.Record(l.link.stream, l.copied)
	c.After(l.stream, l.copied)
}

// makeTiles turns the piece in back into tiles in front, and starts the roster.
func (l *lane[T]) makeTiles(c *driver.Calls, p *piece, tiles, width int) {
	rows := len(p.ids)
	c.Launch(l.stream, l.kernels.enrol, ceilDiv(rows, rowThreads), l.arg(roster), l.arg(masks), uint64(rows))
	if len(p.start) == 0 {
		c.Launch(l.stream, l.kernels.toTiles, tiles*ceilDiv(width, warpThreads),
			l.arg(back), l.arg(front), uint64(width), l.arg(roster))
		return
	}
	values := l.arg(back) + uint64(8*len(p.start))
	indices := values + uint64(totalBytes(p.values))
	c.Clear(l.stream, l.buffers[front], tiles*width*lineBytes)
	c.Launch(l.stream, l.kernels.scatter, ceilDiv(rows, rowThreads/warpThreads),
		l.arg(front), uint64(width), uint64(rows), l.arg(back), indices, values)
}

// apply queues a layer, whose image is at m, for at most the given tiles.
func (l *lane[T]) apply(c *driver.Calls, layer *layer, m driver.Pointer, in, out, tiles int, markLive bool) {
	var live uint64
	if markLive {
		live = l.arg(masks)
	}
	launch := func(k driver.Kernel, blocks int, s section) {
		if s.count > 0 {
			at := func(offset int) uint64 { return uint64(m) + uint64(offset) }
			c.Launch(l.stream, k, blocks,
				l.arg(in), l.arg(out), uint64(layer.in), uint64(layer.out), l.arg(roster), live, layer.lo, layer.hi,
				uint64(s.count), at(s.heads), at(s.source), at(s.weights))
		}
	}
	launch(l.kernels.block, ceilDiv(ceilDiv(tiles, stripeTiles)*layer.panels.count, blockThreads/warpThreads), layer.panels)
	launch(layer.gather, tiles*ceilDiv(layer.neurons.count, layer.gatherNeurons), layer.neurons)
}

// pack queues the dropping of dead rows from a buffer that has at most the given rows.
func (l *lane[T]) pack(c *driver.Calls, buffer, width, rows int) {
	c.Launch(l.stream, l.kernels.planPack, 1, l.arg(roster), l.arg(masks), l.arg(moves))
	warps := ceilDiv(rows, 2*warpThreads) * ceilDiv(width, packSpan)
	c.Launch(l.stream, l.kernels.pack, ceilDiv(warps, packThreads/warpThreads),
		l.arg(buffer), uint64(width), l.arg(roster), l.arg(moves))
}

// fetch appends a computed piece's rows to the job's output, in order of ID.
func (l *lane[T]) fetch(c *driver.Calls, job *stage.Job[T], p *piece, result int) {
	l.roster = sized(l.roster, rosterHead+len(p.ids))
	if l.link.download(c, [][]byte{raw.Bytes(l.roster)}, l.buffers[roster]); !c.OK() {
		return
	}
	origins := l.roster[rosterHead:][:l.roster[0]]

	// place says where on the device each input row now is, plus one.
	l.place = sized(l.place, len(p.ids))
	clear(l.place)
	for at, origin := range origins {
		l.place[origin] = int32(at + 1)
	}
	out := job.Out
	if !job.IDsOnly {
		out.Values = sized(out.Values, (len(out.IDs)+len(origins))*out.Width)
	}
	l.rows = sized(l.rows, len(origins))
	for row, at := range l.place {
		if at == 0 {
			continue
		}
		if !job.IDsOnly {
			l.rows[at-1] = raw.Bytes(out.Row(len(out.IDs)))
		}
		out.IDs = append(out.IDs, p.ids[row])
	}
	l.link.download(c, l.rows, l.buffers[result])
	clear(l.rows) // so that they are empty for IDsOnly, and keep no output alive
}

// sized returns s with length n, keeping what it holds.
func sized[E any](s []E, n int) []E { return slices.Grow(s, max(n-len(s), 0))[:n] }

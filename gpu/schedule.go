//go:build cuda

package gpu

import (
	"fmt"
	"slices"
	"sort"

	"github.com/millrace-hpc/millrace/internal/program"
)

// A schedule is the layers of a job, and what they ask of a workspace.
type schedule struct {
	first   int // the index of the first layer in the network
	layers  []stop
	buffers int // how many its blocks need
	spare   int // a buffer of activations that does not hold the result
	widest  int // neurons
	slot    int // bytes of the largest streamed layer
	limit   int // bytes that a workspace may have
	tiles   int // the most that a piece may have, which is zero if memory is short
}

// A stop is a layer's place in a schedule.
type stop struct {
	*layer
	// ops are the layer's share of its block's operations.
	ops []program.Op[*product]
	// buffers has the workspace's buffer for each of the block's.
	buffers [program.MostBuffers]uint8
	packs   bool // dead rows are dropped after it
}

func (s *stop) buffer(b program.Buffer) int { return int(s.buffers[b]) }

// result returns the workspace's buffer in which the rows leave the layer.
func (s *stop) result() int { return s.buffer(s.ops[len(s.ops)-1].Dst) }

// packsAfter reports whether to pack, which moves live rows into the places of dead
// ones, after the nth block that may drop rows.
// Rows die early or hardly at all, and a pack costs two launches.
func packsAfter(n int) bool { return n <= 16 && n%2 == 0 || n%32 == 0 }

// workspaceLimit returns the bytes that each executor may have.
func (d *device[T]) workspaceLimit() int { return (d.budget - d.resident) / depth }

func (d *device[T]) schedule(first, end, dropFrom int) (schedule, error) {
	r := schedule{first: first, limit: d.workspaceLimit()}
	if err := d.checkOpen(); err != nil {
		return r, err
	}
	r.layers = make([]stop, 0, len(d.layers))
	held := func(index int) *program.Layer[*product] {
		if l := d.layers[index]; l != nil {
			return l.Layer
		}
		return nil
	}
	var buffers [program.MostBuffers]uint8
	for i := range buffers {
		buffers[i] = uint8(front + i)
	}
	drops := 0
	for block, err := range program.Loaded(first, end, held) {
		if err != nil {
			return r, err
		}
		for ops, index := block.Ops, block.First; index < block.End; index++ {
			l, own := d.layers[index], 1
			for own < len(ops) && ops[own].Layer == ops[0].Layer {
				own++
			}
			r.layers, ops = append(r.layers, stop{layer: l, ops: ops[:own], buffers: buffers}), ops[own:]
			r.widest, r.slot, r.buffers = max(r.widest, l.Widest()), max(r.slot, len(l.streamed)), max(r.buffers, l.Buffers())
		}
		if block.End > dropFrom {
			drops++
			r.last().packs = packsAfter(drops) || block.End == end
		}
		// The result becomes the next block's buffer 0.
		result := block.Last().Dst
		buffers[0], buffers[result] = buffers[result], buffers[0]
	}
	r.spare = int(min(buffers[1], buffers[2]))
	r.tiles = sort.Search(maxBatchRows/tileRows[T](), func(tiles int) bool {
		more := tileNeeds[T](tiles+1, r.widest, r.slot, r.buffers)
		return more.footprint() > r.limit || more[front] > maxBatchBytes
	})
	if r.tiles == 0 {
		return r, fmt.Errorf("%v: out of memory: layers %d to %d need %d bytes to run, and this rank's part of what cuMemGetInfo "+
			"found free is %d bytes; free some, or put fewer ranks on the device",
			d.context.Device, first+1, end, d.resident+depth*tileNeeds[T](1, r.widest, r.slot, r.buffers).footprint(), d.budget)
	}
	return r, nil
}

func (r *schedule) last() *stop { return &r.layers[len(r.layers)-1] }

// leadIn returns the first layers, which can be run on some tiles while others are still
// on their way to the device. It ends at the first pack, which needs all rows. It also
// ends before a buffer would hold a second width, since then a tile would lie in two
// places, and one of them would be another tile's.
func (r *schedule) leadIn() []stop {
	const most = 2 // as far as the first pack of a network that drops rows
	var widths [program.MostBuffers]int
	widths[front] = r.layers[0].In
	keeps := func(buffer, width int) bool {
		if widths[buffer] == 0 {
			widths[buffer] = width
		}
		return widths[buffer] == width
	}
	n := 0
	for _, s := range r.layers[:min(most, len(r.layers))] {
		changesWidth := func(op program.Op[*product]) bool { return !keeps(s.buffer(op.Dst), op.Out) }
		if s.resident == 0 || slices.ContainsFunc(s.ops, changesWidth) {
			break
		}
		if n++; s.packs {
			break
		}
	}
	return r.layers[:n]
}

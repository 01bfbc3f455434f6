package pipeline

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/memory/spare"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// A packet is what passes between stages: the rows of a batch that are still live.
// A stage may merge the packets of consecutive batches into one.
type packet[T sparse.Float] struct {
	batch     int // the number of the first batch
	batches   int // how many it holds
	copyIndex int // of the copy of the pipeline that it passes through
	rows      stage.Rows[T]
	best      sparse.Best[T] // of the rows, once they have left the last stage
	// borrowed says that the rows are inputs in the caller's memory, which must not be reused.
	borrowed bool
	slot     stage.Slot // where the rows' values are, if they go straight from GPU to GPU
	ranges   []rowRange
	events   []event
}

// A rowRange is consecutive rows of one call, live or not. A row has an ID, which is unique in the
// pipeline, and a number among the call's own rows. The first row here has ID and the number First.
type rowRange struct{ ID, First, Rows int64 }

// An event records something that was done to a packet. Events travel with it,
// which tells rank 0 what every stage did at no cost in messages.
type event struct {
	// Rank received the rows from rank From, or computed them if the two are equal.
	Rank, From           int64
	Batch, Batches, Rows int64
	// Start is on From's clock, and End on Rank's.
	Start, End, Kernel time.Duration
}

// A header opens the first message of a packet, before its ranges, events, row IDs and overflowed IDs.
// The rows follow: sparse inputs in three messages (Start, Index and Value), and
// dense inputs or activations, if there are any and they are not in a link's slot, in one. Any best classes
// come before them, in two messages.
type header struct {
	Batch, Batches, Width int64
	Copy, Slot            int64
	// These say how many there are of each.
	Ranges, Events, Overflowed, Values, Top int64
	Sparse                                  bool
	Sent                                    time.Duration
}

// spareBuffers is how many buffers of activations to keep for reuse: about as many as
// a busy stage has in use.
const spareBuffers = 4

// An endpoint sends and receives a rank's packets. An empty message says that no more will come.
type endpoint[T sparse.Float] struct {
	group *collectives.Group
	epoch time.Time
	spare spare.List[T]
}

func (e *endpoint[T]) key(name string) collectives.Key { return e.group.Key("pipeline " + name) }

// recycle keeps the memory of a packet that has been computed or sent.
func (e *endpoint[T]) recycle(p *packet[T]) {
	if !p.borrowed {
		e.spare.Put(p.rows.Values)
	}
}

func (e *endpoint[T]) now() time.Duration { return time.Since(e.epoch) }

// send must not be called twice at once for one destination.
func (e *endpoint[T]) send(ctx context.Context, to int, p *packet[T]) error {
	h := header{
		Batch: int64(p.batch), Batches: int64(p.batches), Width: int64(p.rows.Width), Ranges: int64(len(p.ranges)),
		Copy: int64(p.copyIndex), Slot: int64(p.slot),
		Events: int64(len(p.events)), Overflowed: int64(len(p.rows.Overflowed)), Values: int64(len(p.rows.Values)),
		Top: int64(p.best.Top), Sparse: p.rows.Sparse != nil, Sent: e.now(),
	}
	first, errHeader := binary.Append(nil, binary.LittleEndian, h)
	first, errRanges := binary.Append(first, binary.LittleEndian, p.ranges)
	first, errEvents := binary.Append(first, binary.LittleEndian, p.events)
	if err := errors.Join(errHeader, errRanges, errEvents); err != nil {
		return err
	}
	key := e.key("rows")
	if err := collectives.Send(ctx, key, to, slices.Concat(first, raw.Bytes(p.rows.IDs), raw.Bytes(p.rows.Overflowed))); err != nil {
		return err
	}
	if h.Top > 0 {
		if err := collectives.Send(ctx, key, to, p.best.Classes); err != nil {
			return err
		}
		if err := collectives.Send(ctx, key, to, p.best.Scores); err != nil {
			return err
		}
	}
	if b := p.rows.Sparse; b != nil {
		lo, hi := b.Start[0], b.Start[len(b.Start)-1]
		if err := collectives.Send(ctx, key, to, b.Start); err != nil {
			return err
		}
		if err := collectives.Send(ctx, key, to, b.Index[lo:hi]); err != nil {
			return err
		}
		return collectives.Send(ctx, key, to, b.Value[lo:hi])
	}
	if h.Values == 0 {
		return nil
	}
	return collectives.Send(ctx, key, to, p.rows.Values)
}

func (e *endpoint[T]) sendEnd(ctx context.Context, to int) error {
	return collectives.Send(ctx, e.key("rows"), to, []byte{})
}

// receive returns the next packet from any rank, or io.EOF.
func (e *endpoint[T]) receive(ctx context.Context) (*packet[T], error) {
	key := e.key("rows")
	first, from, err := collectives.Recv[byte](ctx, key, collectives.AnyRank)
	if err != nil {
		return nil, err
	}
	if len(first) == 0 {
		return nil, io.EOF
	}
	var h header
	used, err := binary.Decode(first, binary.LittleEndian, &h)
	if err != nil {
		return nil, err
	}
	first = first[used:]
	p := &packet[T]{batch: int(h.Batch), batches: int(h.Batches), ranges: make([]rowRange, h.Ranges), events: make([]event, h.Events)}
	p.copyIndex, p.slot = int(h.Copy), stage.Slot(h.Slot)
	if used, err = binary.Decode(first, binary.LittleEndian, p.ranges); err != nil {
		return nil, err
	}
	first = first[used:]
	if used, err = binary.Decode(first, binary.LittleEndian, p.events); err != nil {
		return nil, err
	}
	first = first[used:]
	ids := make([]int, len(first)/raw.Size[int]())
	copy(raw.Bytes(ids), first)
	live := len(ids) - int(h.Overflowed)
	p.rows = stage.Rows[T]{Width: int(h.Width), IDs: ids[:live:live], Overflowed: ids[live:]}

	if p.best.Top = int(h.Top); h.Top > 0 {
		if p.best.Classes, _, err = collectives.Recv[int32](ctx, key, from); err != nil {
			return nil, err
		}
		if p.best.Scores, _, err = collectives.Recv[T](ctx, key, from); err != nil {
			return nil, err
		}
	}
	if h.Sparse {
		p.rows.Sparse, err = e.receiveBatch(ctx, from, p.rows.Width)
	} else if h.Values > 0 {
		p.rows.Values = spare.Resize(e.spare.Get(), int(h.Values))
		_, _, err = collectives.RecvInto(ctx, key, from, p.rows.Values)
	}
	p.events = append(p.events, event{
		Rank: int64(e.group.Rank()), From: int64(from), Start: h.Sent, End: e.now(),
		Batch: h.Batch, Batches: h.Batches, Rows: int64(len(p.rows.IDs)),
	})
	return p, err
}

func (e *endpoint[T]) receiveBatch(ctx context.Context, from, width int) (b *sparse.Batch[T], err error) {
	b = &sparse.Batch[T]{Width: width}
	if b.Start, _, err = collectives.Recv[int64](ctx, e.key("rows"), from); err != nil {
		return nil, err
	}
	for i := range slices.Backward(b.Start) {
		b.Start[i] -= b.Start[0]
	}
	if b.Index, _, err = collectives.Recv[int32](ctx, e.key("rows"), from); err != nil {
		return nil, err
	}
	b.Value, _, err = collectives.Recv[T](ctx, e.key("rows"), from)
	return b, err
}

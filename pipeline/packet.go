package pipeline

import (
	"context"
	"encoding/binary"
	"errors"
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
// Each of its [packet.arrays] follows as a message of its own.
type header struct {
	Batch, Batches, Width int64
	Copy, Slot, Top       int64
	// These say how many there are of each. Starts is zero unless the rows are sparse.
	Ranges, Events, Overflowed, Best, Starts, Values int64
	Sent                                             time.Duration
}

// arrays returns the memory of the best classes and of the rows, but for any array that is empty.
func (p *packet[T]) arrays() [][]byte {
	arrays := [][]byte{raw.Bytes(p.rows.Best.Classes), raw.Bytes(p.rows.Best.Scores), raw.Bytes(p.rows.Values)}
	if b := p.rows.Sparse; b != nil {
		lo, hi := b.Start[0], b.Start[len(b.Start)-1]
		arrays = append(arrays, raw.Bytes(b.Start), raw.Bytes(b.Index[lo:hi]), raw.Bytes(b.Value[lo:hi]))
	}
	return slices.DeleteFunc(arrays, func(a []byte) bool { return len(a) == 0 })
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
		Events: int64(len(p.events)), Overflowed: int64(len(p.rows.Overflowed)), Values: int64(entries(&p.rows)),
		Top: int64(p.rows.Best.Top), Best: int64(len(p.rows.Best.Classes)), Sent: e.now(),
	}
	if b := p.rows.Sparse; b != nil {
		h.Starts = int64(len(b.Start))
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
	for _, array := range p.arrays() {
		if err := collectives.Send(ctx, key, to, array); err != nil {
			return err
		}
	}
	return nil
}

func (e *endpoint[T]) sendEnd(ctx context.Context, to int) error {
	return collectives.Send(ctx, e.key("rows"), to, []byte{})
}

// receive returns the next packet from any rank, or errClosed if no more will come.
func (e *endpoint[T]) receive(ctx context.Context) (*packet[T], error) {
	key := e.key("rows")
	first, from, err := collectives.Recv[byte](ctx, key, collectives.AnyRank)
	if err != nil {
		return nil, err
	}
	if len(first) == 0 {
		return nil, errClosed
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

	if h.Top > 0 {
		p.rows.Best = sparse.Best[T]{Top: int(h.Top), Classes: make([]int32, h.Best), Scores: make([]T, h.Best)}
	}
	b := &sparse.Batch[T]{Width: p.rows.Width}
	if h.Starts > 0 {
		b.Start, b.Index, b.Value = make([]int64, h.Starts), make([]int32, h.Values), make([]T, h.Values)
		p.rows.Sparse, b.Start[h.Starts-1] = b, h.Values // so that arrays covers all the entries
	} else if h.Values > 0 {
		p.rows.Values = spare.Resize(e.spare.Get(), int(h.Values))
	}
	for _, array := range p.arrays() {
		if _, _, err := collectives.RecvInto(ctx, key, from, array); err != nil {
			return nil, err
		}
	}
	for i := range slices.Backward(b.Start) {
		b.Start[i] -= b.Start[0] // the sender's rows may be a range of a larger batch
	}
	p.events = append(p.events, event{
		Rank: int64(e.group.Rank()), From: int64(from), Start: h.Sent, End: e.now(),
		Batch: h.Batch, Batches: h.Batches, Rows: int64(len(p.rows.IDs)),
	})
	return p, nil
}

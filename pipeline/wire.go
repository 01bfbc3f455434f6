package pipeline

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/spare"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// A packet is what is left of one batch, or of several that follow each other
// in a copy of the pipeline.
type packet[T sparse.Float] struct {
	batch   int // the number of the first
	batches int
	rows    stage.Rows[T]
	stamps  []stamp
}

// A stamp records something that was done to a packet. Stamps travel with it,
// which tells rank 0 what every stage did at no cost in messages.
type stamp struct {
	// Rank received the rows from rank From, or computed them if the two are equal.
	Rank, From           int64
	Batch, Batches, Rows int64
	// Start is on From's clock, and End on Rank's.
	Start, End, Kernel time.Duration
}

// A header opens the first message of a packet, before its stamps and row IDs.
// Inputs then follow as the three arrays of a batch, and any activations as one.
type header struct {
	Batch, Batches, Width int64
	Stamps, Values        int64 // how many of each
	Sparse                bool
	Sent                  time.Duration
}

// spareBuffers is about as many as a busy stage has in use.
const spareBuffers = 4

// A wire carries packets between ranks. An empty message says that no more will come.
type wire[T sparse.Float] struct {
	group *collectives.Group
	epoch time.Time
	spare spare.List[T]
}

func (w *wire[T]) key(name string) collectives.Key { return w.group.Key("pipeline " + name) }

func (w *wire[T]) now() time.Duration { return time.Since(w.epoch) }

// send must not be called twice at once for one destination.
func (w *wire[T]) send(ctx context.Context, to int, p *packet[T]) error {
	h := header{
		Batch: int64(p.batch), Batches: int64(p.batches), Width: int64(p.rows.Width),
		Stamps: int64(len(p.stamps)), Values: int64(len(p.rows.Values)), Sparse: p.rows.Sparse != nil, Sent: w.now(),
	}
	first, errHeader := binary.Append(nil, binary.LittleEndian, h)
	first, errStamps := binary.Append(first, binary.LittleEndian, p.stamps)
	if err := errors.Join(errHeader, errStamps); err != nil {
		return err
	}
	key := w.key("rows")
	if err := collectives.Send(ctx, key, to, append(first, raw.Bytes(p.rows.IDs)...)); err != nil {
		return err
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

func (w *wire[T]) sendEnd(ctx context.Context, to int) error {
	return collectives.Send(ctx, w.key("rows"), to, []byte{})
}

// receive returns the next packet from any rank, or io.EOF.
func (w *wire[T]) receive(ctx context.Context) (*packet[T], error) {
	key := w.key("rows")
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
	p := &packet[T]{batch: int(h.Batch), batches: int(h.Batches), stamps: make([]stamp, h.Stamps)}
	if used, err = binary.Decode(first, binary.LittleEndian, p.stamps); err != nil {
		return nil, err
	}
	first = first[used:]
	p.rows = stage.Rows[T]{Width: int(h.Width), IDs: make([]int, len(first)/raw.Size[int]())}
	copy(raw.Bytes(p.rows.IDs), first)

	if h.Sparse {
		p.rows.Sparse, err = w.receiveBatch(ctx, from, p.rows.Width)
	} else if h.Values > 0 {
		p.rows.Values = spare.Resize(w.spare.Get(), int(h.Values))
		_, _, err = collectives.RecvInto(ctx, key, from, p.rows.Values)
	}
	p.stamps = append(p.stamps, stamp{
		Rank: int64(w.group.Rank()), From: int64(from), Start: h.Sent, End: w.now(),
		Batch: h.Batch, Batches: h.Batches, Rows: int64(len(p.rows.IDs)),
	})
	return p, err
}

func (w *wire[T]) receiveBatch(ctx context.Context, from, width int) (b *sparse.Batch[T], err error) {
	b = &sparse.Batch[T]{Width: width}
	if b.Start, _, err = collectives.Recv[int64](ctx, w.key("rows"), from); err != nil {
		return nil, err
	}
	for i := range slices.Backward(b.Start) {
		b.Start[i] -= b.Start[0]
	}
	if b.Index, _, err = collectives.Recv[int32](ctx, w.key("rows"), from); err != nil {
		return nil, err
	}
	b.Value, _, err = collectives.Recv[T](ctx, w.key("rows"), from)
	return b, err
}

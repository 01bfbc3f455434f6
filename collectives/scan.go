package collectives

import (
	"context"
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/vec"
	"github.com/millrace-hpc/millrace/internal/raw"
)

// Scan replaces buf on rank r with op over the buf of ranks 0 to r, inclusive.
func Scan[T any](ctx context.Context, key Key, buf []T, op Op) error {
	r, invalid := reductionOf[T](op)
	return perform(ctx, key, signatureOf[T](kindScan, len(buf)).withOp(op), invalid, func(c call) error {
		bytes, scan := raw.Bytes(buf), c.scanLarge
		if c.eachFitsInline(len(bytes)) {
			scan = c.scanInline
		}
		if err := scan(bytes, r.combine); err != nil {
			return err
		}
		r.finish(bytes, c.rank+1)
		return nil
	})
}

// scanInline gathers every rank's buf in the handshake, and combines the lower ranks'.
func (c call) scanInline(buf []byte, combine vec.Func) error {
	all, err := c.Handshake(buf, nil)
	if err != nil {
		return err
	}
	for rank := range c.rank {
		combine(buf, all[rank*len(buf):][:len(buf)])
	}
	return nil
}

// scanLarge has each rank combine the partial result of the rank 1 below it, then
// of the rank 2 below, then 4, and so on. Each round doubles the number of ranks
// that a partial result covers.
func (c call) scanLarge(buf []byte, combine vec.Func) error {
	if err := c.barrier(); err != nil {
		return err
	}
	rank, n := c.rank, c.size
	scratch := c.Scratch(min(len(buf), c.segment))
	for segment := range slices.Chunk(buf, c.segment) {
		for distance := 1; distance < n; distance *= 2 {
			if rank+distance < n {
				c.Post(rank+distance, append(scratch[:0], segment...)) // a copy, since segment is about to change
			}
			if rank >= distance {
				if err := c.Recv(rank-distance, segment, combine); err != nil {
					return err
				}
			}
			if err := c.Flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

package collectives

import (
	"context"
	"slices"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// AllReduce replaces buf, on every rank, with op over all ranks' buf. Every rank
// gets the same bits, and the order of the arithmetic depends only on the
// group's size and the length, so it gets them run after run on any transport,
// unless [WithReduceByHost] is given.
func AllReduce[T Number](ctx context.Context, key Key, buf []T, op Op) error {
	r, invalid := reductionOf[T](op)
	return perform(ctx, key, signatureOf[T](kindAllReduce, len(buf)).withOp(op), invalid, func(c call) error {
		return c.allReduce(raw.Bytes(buf), r)
	})
}

// allReduce reduces a large buffer by a reduce-scatter, which leaves each rank with
// one block of the result, and then an all-gather of those blocks.
func (c call) allReduce(buf []byte, r reduction) error {
	if len(buf) <= c.maxInline {
		return c.reduceInline(buf, 0, buf, r)
	}
	if err := c.barrier(); err != nil {
		return err
	}
	for segment := range slices.Chunk(buf, c.segmentSize()) {
		if err := c.allReduceSegment(segment, r); err != nil {
			return err
		}
	}
	return c.Flush()
}

// allReduceSegment doesn't flush.
func (c call) allReduceSegment(segment []byte, r reduction) error {
	if c.reducesByHost() {
		return c.allReduceByHost(segment, r)
	}
	b := evenBlocks(segment, c.Size(), r.unit)
	if err := c.reduceScatterBlocks(b, r); err != nil {
		return err
	}
	return c.allGatherBlocks(b, none)
}

// reduceInline reduces src within the handshake, and fills dst with the part of the
// result that begins at offset.
func (c call) reduceInline(dst []byte, offset int, src []byte, r reduction) error {
	result, err := c.Handshake(src, r.combine)
	if err == nil {
		copy(dst, result[offset:])
		r.finish(dst, c.Size())
	}
	return err
}

// segmentSize returns how many bytes of a large reduction are done at a time. That
// bounds scratch memory, and lets a block be sent on while it is still in cache.
func (c call) segmentSize() int { return c.segment * min(c.Size(), 32) }

package collectives

import (
	"cmp"
	"context"
	"slices"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// Reduce replaces root's buf with op over all ranks' buf, with the bits that
// [AllReduce] would give. It only reads the other ranks' buf.
func Reduce[T any](ctx context.Context, key Key, root int, buf []T, op Op) error {
	r, invalid := reductionOf[T](op)
	s := signatureOf[T](kindReduce, len(buf)).withOp(op).withRoot(root)
	return perform(ctx, key, s, cmp.Or(invalid, checkRank("root", root, key.size())), func(c call) error {
		return c.reduce(root, raw.Bytes(buf), r)
	})
}

// reduce leaves the result on root, which may be everyRank. The other ranks work on
// a copy of each segment, since their buf must not change.
func (c call) reduce(root int, buf []byte, r reduction) error {
	if len(buf) <= c.maxInline {
		if c.isRoot(root) {
			return c.reduceInline(buf, 0, buf, r)
		}
		return c.reduceInline(nil, 0, buf, r)
	}
	if err := c.barrier(); err != nil {
		return err
	}
	var scratch []byte
	if !c.isRoot(root) {
		scratch = c.Scratch(min(len(buf), c.segmentSize()))
	}
	for segment := range slices.Chunk(buf, c.segmentSize()) {
		if !c.isRoot(root) {
			segment = append(scratch[:0], segment...)
		}
		if err := c.reduceSegment(root, segment, r); err != nil {
			return err
		}
	}
	return c.Flush()
}

// reduceSegment is a reduce-scatter, which leaves each rank with one block of the result,
// and then a gather or an all-gather of those blocks. It doesn't flush the all-gather.
func (c call) reduceSegment(root int, segment []byte, r reduction) error {
	if c.byHost && c.placement != nil {
		return c.allReduceByHost(segment, r)
	}
	b := evenBlocks(segment, c.size, r.unit)
	if err := c.reduceScatterBlocks(b, r); err != nil {
		return err
	}
	if root == everyRank {
		return c.allGatherBlocks(b, none)
	}
	return c.gatherBlocks(root, b, b.block(c.rank))
}

// reduceInline reduces src within the handshake, and fills dst with the part of the
// result that begins at offset.
func (c call) reduceInline(dst []byte, offset int, src []byte, r reduction) error {
	result, err := c.Handshake(src, r.combine)
	if err == nil {
		copy(dst, result[offset:])
		r.finish(dst, c.size)
	}
	return err
}

// segmentSize returns how many bytes of a large reduction are done at a time. That
// bounds scratch memory, and lets a block be sent on while it is still in cache.
func (c call) segmentSize() int { return c.segment * min(c.size, 32) }

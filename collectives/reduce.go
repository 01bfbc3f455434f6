package collectives

import (
	"cmp"
	"context"
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/vec"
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
	if c.size == 2 && root != everyRank {
		return c.reducePair(root, buf, r)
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

// reducePair is a reduction to one of two ranks, to which the other sends all it has.
//
// It keeps the order of the operands that a reduce-scatter has, in which each rank's values come first in its
// own block of each segment. That order decides which of two NaNs is the result.
func (c call) reducePair(root int, buf []byte, r reduction) error {
	other := 1 - root
	var combine [2]vec.Func // by block
	if c.rank == root {
		combine[root], combine[other] = r.combine, swapped(r.combine, c.Scratch(swapBytes))
	}
	for segment := range slices.Chunk(buf, c.segmentSize()) {
		b := evenBlocks(segment, 2, r.unit)
		for i := range 2 {
			if c.rank != root {
				c.Post(root, b.block(i))
			} else if err := c.Recv(other, b.block(i), combine[i]); err != nil {
				return err
			}
		}
		if err := c.Flush(); err != nil {
			return err
		}
	}
	if c.rank == root {
		r.finish(buf, 2)
	}
	return nil
}

// swapBytes is a multiple of every number's size, and stays in the nearest cache.
const swapBytes = 8 << 10

// swapped returns combine with its operands exchanged. The result still goes to dst.
func swapped(combine vec.Func, scratch []byte) vec.Func {
	return func(dst, src []byte) {
		for piece := range slices.Chunk(dst, len(scratch)) {
			result := scratch[:copy(scratch, src[:len(piece)])]
			combine(result, piece)
			src = src[copy(piece, result):]
		}
	}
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

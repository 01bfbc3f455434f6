package collectives

import (
	"cmp"
	"context"
	"slices"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// Reduce replaces root's buf with op over all ranks' buf, with the bits that
// [AllReduce] would give. It only reads the other ranks' buf.
func Reduce[T Number](ctx context.Context, key Key, root int, buf []T, op Op) error {
	r, invalid := reductionOf[T](op)
	s := signatureOf[T](kindReduce, len(buf)).withOp(op).withRoot(root)
	return perform(ctx, key, s, cmp.Or(invalid, checkRank("root", root, key.size())), func(c call) error {
		return c.reduce(root, raw.Bytes(buf), r)
	})
}

// reduce is allReduce with a gather in place of the all-gather. Ranks other than
// root work on a copy of each segment, since their buf must not change.
func (c call) reduce(root int, buf []byte, r reduction) error {
	isRoot := c.Rank() == root
	if len(buf) <= c.maxInline {
		if isRoot {
			return c.reduceInline(buf, 0, buf, r)
		}
		return c.reduceInline(nil, 0, buf, r)
	}
	if err := c.barrier(); err != nil {
		return err
	}
	var scratch []byte
	if !isRoot {
		scratch = c.Scratch(min(len(buf), c.segmentSize()))
	}
	for segment := range slices.Chunk(buf, c.segmentSize()) {
		if !isRoot {
			segment = append(scratch[:0], segment...)
		}
		if err := c.reduceSegment(root, segment, r); err != nil {
			return err
		}
	}
	return nil
}

func (c call) reduceSegment(root int, segment []byte, r reduction) error {
	if c.reducesByHost() {
		return c.allReduceByHost(segment, r)
	}
	b := evenBlocks(segment, c.Size(), r.unit)
	if err := c.reduceScatterBlocks(b, r); err != nil {
		return err
	}
	return c.gatherBlocks(root, b, b.block(c.Rank()))
}

package collectives

import (
	"cmp"
	"context"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// ReduceScatter computes op over all ranks' src, and gives rank r the r-th block
// of the result in dst. src is the group's size times as long as dst, and is
// only read, except where dst overlaps it, as it may.
func ReduceScatter[T any](ctx context.Context, key Key, dst, src []T, op Op) error {
	r, invalid := reductionOf[T](op)
	invalid = cmp.Or(invalid, checkBlocks("src", len(src), len(dst), key.size()))
	return perform(ctx, key, signatureOf[T](kindReduceScatter, len(dst)).withOp(op), invalid, func(c call) error {
		return c.reduceScatter(raw.Bytes(dst), raw.Bytes(src), r)
	})
}

// reduceScatter works through a large src a segment at a time. A segment is the
// same stretch of every block, copied side by side into scratch memory.
func (c call) reduceScatter(dst, src []byte, r reduction) error {
	n, blockSize := c.size, len(dst)
	if len(src) <= c.maxInline {
		return c.reduceInline(dst, c.rank*blockSize, src, r)
	}
	if err := c.barrier(); err != nil {
		return err
	}
	result := dst
	if shift, ok := overlap(dst, src); ok && shift%blockSize != 0 {
		// Unless dst is exactly a block of src, writing one segment's result
		// would overwrite a later segment's input.
		result = make([]byte, blockSize)
		defer copy(dst, result)
	}
	stretch := min(blockSize, max(c.segmentSize()/n/r.unit, 1)*r.unit)
	scratch := c.Scratch(stretch * n)
	for at := 0; at < blockSize; at += stretch {
		b := evenBlocks(scratch[:min(stretch, blockSize-at)*n], n, r.unit)
		for rank := range n {
			copy(b.block(rank), src[rank*blockSize+at:])
		}
		if err := c.reduceScatterBlocks(b, r); err != nil {
			return err
		}
		copy(result[at:], b.block(c.rank))
	}
	return nil
}

// reduceScatterBlocks leaves in each rank's own block the reduction of that block
// over all ranks. It spoils the other blocks.
//
// Each rank holds partial results for a range of blocks that begins with its own,
// and at first covers them all. In each round it keeps the first half of its range,
// rounded up. It sends the second half to the rank whose own block begins it, and
// combines what it is sent likewise. With five ranks, rank 0 does this:
//
//	round   holds blocks   sends           combines
//	1       0 1 2 3 4      3 4 to rank 3   0 1 from rank 2
//	2       0 1 2          2 to rank 2     0 from rank 3
//	3       0 1            1 to rank 1     0 from rank 4
//
// For any n that takes ⌈log₂ n⌉ rounds and sends n-1 blocks, which is the least
// possible, and the order of the arithmetic depends on n alone. The method is from
// Träff, "Optimal, Non-pipelined Reduce-scatter and Allreduce Algorithms" (2024).
func (c call) reduceScatterBlocks(b blocks, r reduction) error {
	rank, n := c.rank, c.size
	for held := n; held > 1; {
		kept := (held + 1) / 2
		to, from := (rank+kept)%n, (rank+n-kept)%n
		// No later round writes what this one sends, so one flush at the end will do.
		if err := c.sendRecv(to, b.cyclic(to, held-kept), from, b.cyclic(rank, held-kept), r.combine); err != nil {
			return err
		}
		held = kept
	}
	r.finish(b.block(rank), n)
	return c.Flush()
}

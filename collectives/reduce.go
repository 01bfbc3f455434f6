package collectives

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/shm"
	"github.com/millrace-hpc/millrace/internal/vec"
)

// AllReduce replaces buf, on every rank, with op over all ranks' buf. Every rank
// gets the same bits, and the order of the arithmetic depends only on the
// group's size and the length, so it gets them run after run on any transport.
func AllReduce[T Number](ctx context.Context, key Key, buf []T, op Op) error {
	s := signatureOf[T](kindAllReduce, len(buf)).withOp(op)
	combine, invalid := s.combiner()
	return perform(ctx, key, s, invalid, func(c *call) error {
		g, bytes, unit := key.group, raw.Bytes(buf), raw.Size[T]()
		if len(bytes) <= c.ch.small {
			return c.reduceSmall(bytes, 0, bytes, combine)
		}
		if err := c.meet(); err != nil {
			return err
		}
		for segment := range slices.Chunk(bytes, c.segmentSize()) {
			b := evenBlocks(segment, g.size, unit)
			if err := c.reduceOwnBlock(b, combine); err != nil {
				return err
			}
			if err := c.shareBlocks(b, none); err != nil {
				return err
			}
		}
		return c.flush()
	})
}

// Reduce replaces root's buf with op over all ranks' buf, with the bits that
// [AllReduce] would give. It only reads the other ranks' buf.
func Reduce[T Number](ctx context.Context, key Key, root int, buf []T, op Op) error {
	s := signatureOf[T](kindReduce, len(buf)).withOp(op).withRoot(root)
	combine, invalid := s.combiner()
	return perform(ctx, key, s, cmp.Or(invalid, key.checkRank("root", root)), func(c *call) error {
		g, bytes := key.group, raw.Bytes(buf)
		if len(bytes) <= c.ch.small {
			if g.rank != root {
				return c.reduceSmall(nil, 0, bytes, combine)
			}
			return c.reduceSmall(bytes, 0, bytes, combine)
		}
		if err := c.meet(); err != nil {
			return err
		}
		var scratch []byte
		if g.rank != root {
			scratch = c.scratch(min(len(bytes), c.segmentSize()))
		}
		for segment := range slices.Chunk(bytes, c.segmentSize()) {
			if g.rank != root {
				segment = append(scratch[:0], segment...)
			}
			b := evenBlocks(segment, g.size, raw.Size[T]())
			if err := c.reduceOwnBlock(b, combine); err != nil {
				return err
			}
			if err := c.collectBlocks(b, b.block(g.rank), root); err != nil {
				return err
			}
		}
		return nil
	})
}

// ReduceScatter computes op over all ranks' src, and gives rank r the r-th block
// of the result in dst. src is the group's size times as long as dst, and is
// only read, except where dst overlaps it, as it may.
func ReduceScatter[T Number](ctx context.Context, key Key, dst, src []T, op Op) error {
	s := signatureOf[T](kindReduceScatter, len(dst)).withOp(op)
	combine, invalid := s.combiner()
	return perform(ctx, key, s, cmp.Or(invalid, key.checkBlocks("src", len(src), len(dst))), func(c *call) error {
		g, out, in := key.group, raw.Bytes(dst), raw.Bytes(src)
		if len(in) <= c.ch.small {
			return c.reduceSmall(out, g.rank*len(out), in, combine)
		}
		if err := c.meet(); err != nil {
			return err
		}
		if overlap(out, in) && (shm.Address(out)-shm.Address(in))%uintptr(len(out)) != 0 {
			// One segment's result would overwrite a later segment's input.
			out = make([]byte, len(out))
			defer copy(raw.Bytes(dst), out)
		}
		step := min(len(dst), max(c.segmentSize()/g.size/raw.Size[T](), 1)) * raw.Size[T]()
		scratch := c.scratch(step * g.size)
		for at := 0; at < len(out); at += step {
			b := evenBlocks(scratch[:min(step, len(out)-at)*g.size], g.size, 1)
			for rank := range g.size {
				copy(b.block(rank), in[rank*len(out)+at:])
			}
			if err := c.reduceOwnBlock(b, combine); err != nil {
				return err
			}
			copy(out[at:], b.block(g.rank))
		}
		return nil
	})
}

// reduceSmall reduces src within the opening, and fills dst from the result at offset.
func (c *call) reduceSmall(dst []byte, offset int, src []byte, combine vec.Func) error {
	result, err := c.open(src, combine)
	if err == nil {
		copy(dst, result[offset:])
		c.conclude(dst, c.key.group.size)
	}
	return err
}

// reduceOwnBlock leaves the final result in each rank's own block.
func (c *call) reduceOwnBlock(b blocks, combine vec.Func) error {
	if err := c.reduceBlocks(b, combine); err != nil {
		return err
	}
	c.conclude(b.block(c.key.group.rank), b.n)
	return c.flush()
}

// segmentSize returns how much of a large reduction is done at a time. That
// bounds scratch memory, and lets a block be shared while it is still in cache.
func (c *call) segmentSize() int { return c.ch.segment * min(c.key.group.size, 32) }

// checkBlocks checks that a buffer holds one block for each rank.
func (k Key) checkBlocks(name string, length, block int) error {
	if length != block*k.size() {
		return fmt.Errorf("%s has %d elements, and needs %d for each of %d ranks", name, length, block, k.size())
	}
	return nil
}

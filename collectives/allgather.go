package collectives

import (
	"context"
	"math/bits"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// AllGather puts every rank's src into every rank's dst, in rank order. dst is
// the group's size times as long as src, which may lie within it.
func AllGather[T any](ctx context.Context, key Key, dst, src []T) error {
	invalid := checkBlocks("dst", len(dst), len(src), key.size())
	return perform(ctx, key, signatureOf[T](kindAllGather, len(src)), invalid, func(c call) error {
		return c.gather(everyRank, raw.Bytes(dst), raw.Bytes(src))
	})
}

// AllGatherV returns every rank's data, of any length, on every rank.
func AllGatherV[T any](ctx context.Context, key Key, data []T) ([][]T, error) {
	return performFor(ctx, key, signatureOf[T](kindAllGatherV, none), nil, func(c call) ([][]T, error) {
		return gatherParts(c, everyRank, data)
	})
}

// allGather fills b with every rank's own block. It copies own before it writes
// anything else, so own may lie within b.
func (c call) allGather(b blocks, own []byte) error {
	copy(b.block(c.rank), own)
	if c.placement != nil && len(b.bytes) > 0 {
		return c.allGatherByHost(b)
	}
	return c.flushed(c.allGatherBlocks(b, none))
}

// allGatherBlocks gives every rank the block that each rank has as its own. It is
// the rounds of reduceScatterBlocks in reverse: the range of blocks that a rank
// holds begins as its own block, and doubles until it covers them all. It doesn't
// flush.
//
// The rank complete, unless that is none, has every block already, and is sent nothing.
func (c call) allGatherBlocks(b blocks, complete int) error {
	rank, n := c.rank, c.size
	held := 1
	for halvings := bits.Len(uint(n-1)) - 1; halvings >= 0; halvings-- {
		wanted := (n-1)>>halvings + 1 // n, halved that often and rounded up
		to, from := (rank+n-held)%n, (rank+held)%n
		var out, in blockRange
		if to != complete {
			out = b.cyclic(rank, wanted-held)
		}
		if rank != complete {
			in = b.cyclic(from, wanted-held)
		}
		if err := c.sendRecv(to, out, from, in, nil); err != nil {
			return err
		}
		held = wanted
	}
	return nil
}

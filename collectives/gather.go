package collectives

import (
	"context"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// Gather puts every rank's src into root's dst, in rank order. There dst is the
// group's size times as long as src, which may lie within it. The other ranks'
// dst is ignored.
func Gather[T any](ctx context.Context, key Key, root int, dst, src []T) error {
	invalid := checkRank("root", root, key.size())
	if key.isRank(root) {
		invalid = checkBlocks("dst", len(dst), len(src), key.size())
	}
	return perform(ctx, key, signatureOf[T](kindGather, len(src)).withRoot(root), invalid, func(c call) error {
		return c.gather(root, raw.Bytes(dst), raw.Bytes(src))
	})
}

// gather fills dst on root, which may be everyRank.
func (c call) gather(root int, dst, own []byte) error {
	if c.eachFitsInline(len(own)) {
		all, err := c.Handshake(own, nil)
		if c.isRoot(root) {
			copy(dst, all)
		}
		return err
	}
	if err := c.barrier(); err != nil {
		return err
	}
	return c.gatherBlocks(root, evenBlocks(dst, c.size, 1), own)
}

// GatherV returns every rank's data, of any length, on root. It returns nil on
// the other ranks.
func GatherV[T any](ctx context.Context, key Key, root int, data []T) ([][]T, error) {
	s := signatureOf[T](kindGatherV, none).withRoot(root)
	return performFor(ctx, key, s, checkRank("root", root, key.size()), func(c call) ([][]T, error) {
		return gatherParts(c, root, data)
	})
}

// gatherParts returns the parts on root, which may be everyRank.
func gatherParts[T any](c call, root int, data []T) (parts [][]T, err error) {
	own := raw.Bytes(data)
	infos, err := c.announceParts(own)
	if err != nil {
		return nil, err
	}
	var long blocks
	if c.isRoot(root) {
		parts, long = allocateParts[T](infos)
	}
	return parts, c.gatherBlocks(root, long, own[:infos[c.rank].remaining()])
}

// gatherBlocks has each rank send own straight to its block of root's b. Root
// copies its own before it writes anything else, so own may lie within b. For
// everyRank it is an all-gather.
func (c call) gatherBlocks(root int, b blocks, own []byte) error {
	if root == everyRank {
		return c.allGather(b, own)
	}
	if c.rank != root {
		c.Post(root, own)
		return c.Flush()
	}
	copy(b.block(root), own)
	for rank := range c.size {
		if rank != root {
			if err := c.Recv(rank, b.block(rank), nil); err != nil {
				return err
			}
		}
	}
	return nil
}

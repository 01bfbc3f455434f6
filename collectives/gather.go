package collectives

import (
	"context"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// Gather puts every rank's src into root's dst, in rank order. There dst is the
// group's size times as long as src, which may lie within it. The other ranks'
// dst is ignored.
func Gather[T Number](ctx context.Context, key Key, root int, dst, src []T) error {
	invalid := checkRank("root", root, key.size())
	if key.isRank(root) {
		invalid = checkBlocks("dst", len(dst), len(src), key.size())
	}
	return perform(ctx, key, signatureOf[T](kindGather, len(src)).withRoot(root), invalid, func(c call) error {
		own := raw.Bytes(src)
		if c.eachFitsInline(len(own)) {
			all, err := c.Handshake(own, nil)
			if c.Rank() == root {
				copy(raw.Bytes(dst), all)
			}
			return err
		}
		if err := c.barrier(); err != nil {
			return err
		}
		return c.gatherBlocks(root, evenBlocks(raw.Bytes(dst), c.Size(), 1), own)
	})
}

// GatherV returns every rank's data, of any length, on root. It returns nil on
// the other ranks.
func GatherV[T Number](ctx context.Context, key Key, root int, data []T) ([][]T, error) {
	var parts [][]T
	s := signatureOf[T](kindGatherV, none).withRoot(root)
	err := perform(ctx, key, s, checkRank("root", root, key.size()), func(c call) (err error) {
		parts, err = gatherParts(c, root, data)
		return err
	})
	if err != nil {
		return nil, err
	}
	return parts, nil
}

func gatherParts[T Number](c call, root int, data []T) (parts [][]T, err error) {
	own := raw.Bytes(data)
	infos, err := c.announceParts(own)
	if err != nil {
		return nil, err
	}
	var long blocks
	if c.Rank() == root {
		parts, long = allocateParts[T](infos)
	}
	return parts, c.gatherBlocks(root, long, own[:infos[c.Rank()].remaining()])
}

// gatherBlocks has each rank send own straight to its block of root's b. Root
// copies its own before it writes anything else, so own may lie within b.
func (c call) gatherBlocks(root int, b blocks, own []byte) error {
	if c.Rank() != root {
		c.Post(root, own)
		return c.Flush()
	}
	copy(b.block(root), own)
	for rank := range c.Size() {
		if rank != root {
			if err := c.Recv(rank, b.block(rank), nil); err != nil {
				return err
			}
		}
	}
	return nil
}

package collectives

import (
	"context"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// Gather puts every rank's src into root's dst, in rank order. There dst is the
// group's size times as long as src. The other ranks' dst is ignored.
func Gather[T Number](ctx context.Context, key Key, root int, dst, src []T) error {
	invalid := key.checkRank("root", root)
	if key.isRank(root) {
		invalid = key.checkBlocks("dst", len(dst), len(src))
	}
	return perform(ctx, key, signatureOf[T](kindGather, len(src)).withRoot(root), invalid, func(c *call) error {
		own := raw.Bytes(src)
		if c.rides(len(own)) {
			all, err := c.open(own, nil)
			if key.isRank(root) {
				copy(raw.Bytes(dst), all)
			}
			return err
		}
		if err := c.meet(); err != nil {
			return err
		}
		return c.collectBlocks(evenBlocks(raw.Bytes(dst), key.size(), 1), own, root)
	})
}

// AllGather puts every rank's src into every rank's dst, in rank order. dst is
// the group's size times as long as src, which may be this rank's block of it.
func AllGather[T Number](ctx context.Context, key Key, dst, src []T) error {
	invalid := key.checkBlocks("dst", len(dst), len(src))
	return perform(ctx, key, signatureOf[T](kindAllGather, len(src)), invalid, func(c *call) error {
		own := raw.Bytes(src)
		if c.rides(len(own)) {
			all, err := c.open(own, nil)
			copy(raw.Bytes(dst), all)
			return err
		}
		if err := c.meet(); err != nil {
			return err
		}
		return c.shareOwnBlock(evenBlocks(raw.Bytes(dst), key.size(), 1), own)
	})
}

func (c *call) shareOwnBlock(b blocks, own []byte) error {
	copy(b.block(c.key.group.rank), own)
	if err := c.shareBlocks(b, none); err != nil {
		return err
	}
	return c.flush()
}

// GatherV returns every rank's data, of any length, on root. It returns nil on
// the other ranks.
func GatherV[T Number](ctx context.Context, key Key, root int, data []T) ([][]T, error) {
	var parts [][]T
	s := signatureOf[T](kindGatherV, none).withRoot(root)
	err := perform(ctx, key, s, key.checkRank("root", root), func(c *call) error {
		own := raw.Bytes(data)
		records, err := c.openRecords(own)
		if err != nil {
			return err
		}
		var b blocks
		if key.isRank(root) {
			parts, b = placeParts[T](records)
		}
		return c.collectBlocks(b, own[:records[key.group.rank].pending()], root)
	})
	if err != nil {
		return nil, err
	}
	return parts, nil
}

// AllGatherV returns every rank's data, of any length, on every rank.
func AllGatherV[T Number](ctx context.Context, key Key, data []T) ([][]T, error) {
	var parts [][]T
	err := perform(ctx, key, signatureOf[T](kindAllGatherV, none), nil, func(c *call) error {
		own := raw.Bytes(data)
		records, err := c.openRecords(own)
		if err != nil {
			return err
		}
		var b blocks
		parts, b = placeParts[T](records)
		return c.shareOwnBlock(b, own)
	})
	if err != nil {
		return nil, err
	}
	return parts, nil
}

// placeParts allocates the parts, and fills those that rode along. The others
// lie in the blocks that it returns, where the former have empty blocks.
func placeParts[T Number](records []record) ([][]T, blocks) {
	bounds := make([]int, len(records)+1)
	for i, r := range records {
		bounds[i+1] = bounds[i] + r.pending()
	}
	unit := raw.Size[T]()
	rest := make([]T, bounds[len(records)]/unit)
	parts := make([][]T, len(records))
	for i, r := range records {
		if lo, hi := bounds[i]/unit, bounds[i+1]/unit; lo < hi {
			parts[i] = rest[lo:hi:hi]
		} else {
			parts[i] = make([]T, r.size/unit)
			copy(raw.Bytes(parts[i]), r.bytes)
		}
	}
	return parts, blocks{bytes: raw.Bytes(rest), n: len(records), bounds: bounds}
}

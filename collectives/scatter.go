package collectives

import (
	"context"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// Scatter puts the r-th block of root's src into rank r's dst. On root, src is
// the group's size times as long as dst. The other ranks' src is ignored.
func Scatter[T Number](ctx context.Context, key Key, root int, dst, src []T) error {
	invalid := key.checkRank("root", root)
	var parts [][]byte
	if key.isRank(root) {
		invalid = key.checkBlocks("src", len(src), len(dst))
		parts = evenBlocks(raw.Bytes(src), key.size(), 1).parts()
	}
	return perform(ctx, key, signatureOf[T](kindScatter, len(dst)).withRoot(root), invalid, func(c *call) error {
		return c.scatter(root, parts, func(int) []byte { return raw.Bytes(dst) })
	})
}

// ScatterV returns root's parts[r], of any length, on rank r. The other ranks'
// parts are ignored.
func ScatterV[T Number](ctx context.Context, key Key, root int, parts [][]T) ([]T, error) {
	invalid := key.checkRank("root", root)
	if key.isRank(root) {
		invalid = key.checkParts(len(parts))
	} else {
		parts = nil
	}
	var own []T
	err := perform(ctx, key, signatureOf[T](kindScatterV, none).withRoot(root), invalid, func(c *call) error {
		return c.scatter(root, partBytes(parts), func(size int) []byte {
			own = make([]T, size/raw.Size[T]())
			return raw.Bytes(own)
		})
	})
	if err != nil {
		return nil, err
	}
	return own, nil
}

// scatter receives this rank's part into what place returns for its size.
func (c *call) scatter(root int, parts [][]byte, place func(size int) []byte) error {
	records, err := c.openRecords(parts...)
	if err != nil {
		return err
	}
	me := c.key.group.rank
	own := records[me]
	if me != root {
		dst := place(own.size)
		copy(dst, own.bytes)
		return c.get(root, dst[:own.pending()], nil)
	}
	for rank, part := range parts {
		if rank != root {
			c.put(rank, part[:records[rank].pending()])
		}
	}
	if err := c.flush(); err != nil {
		return err
	}
	copy(place(own.size), parts[root]) // last, since dst may lie within src
	return nil
}

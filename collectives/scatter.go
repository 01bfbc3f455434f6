package collectives

import (
	"context"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// Scatter puts the r-th block of root's src into rank r's dst. On root, src is
// the group's size times as long as dst, which may lie within it. The other
// ranks' src is ignored.
func Scatter[T any](ctx context.Context, key Key, root int, dst, src []T) error {
	invalid := checkRank("root", root, key.size())
	var parts [][]byte
	if key.isRank(root) {
		invalid = checkBlocks("src", len(src), len(dst), key.size())
		parts = evenBlocks(raw.Bytes(src), key.size(), 1).split()
	}
	return perform(ctx, key, signatureOf[T](kindScatter, len(dst)).withRoot(root), invalid, func(c call) error {
		return c.scatter(root, parts, func(int) []byte { return raw.Bytes(dst) })
	})
}

// ScatterV returns root's parts[r], of any length, on rank r. The other ranks'
// parts are ignored.
func ScatterV[T any](ctx context.Context, key Key, root int, parts [][]T) ([]T, error) {
	invalid := checkRank("root", root, key.size())
	if key.isRank(root) {
		invalid = checkParts(len(parts), key.size())
	} else {
		parts = nil
	}
	return performFor(ctx, key, signatureOf[T](kindScatterV, none).withRoot(root), invalid, func(c call) (own []T, err error) {
		err = c.scatter(root, partBytes(parts), func(size int) []byte { return allocate(&own, size) })
		return own, err
	})
}

// scatter has root, the only rank with parts, send each one straight to its rank.
// That receives it into the memory that place returns for its size.
func (c call) scatter(root int, parts [][]byte, place func(size int) []byte) error {
	infos, err := c.announceParts(parts...)
	if err != nil {
		return err
	}
	own := infos[c.rank]
	if c.rank != root {
		dst := place(own.size)
		copy(dst, own.inline)
		return c.Recv(root, dst[:own.remaining()], nil)
	}
	for rank, part := range parts {
		if rank != root {
			c.Post(rank, part[:infos[rank].remaining()])
		}
	}
	if err := c.Flush(); err != nil {
		return err
	}
	copy(place(own.size), parts[root]) // last, since it may overwrite other ranks' parts
	return nil
}

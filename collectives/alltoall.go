package collectives

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// AllToAll puts the j-th block of rank i's src into the i-th block of rank j's
// dst. Both are as long, a multiple of the group's size, and must not overlap.
func AllToAll[T any](ctx context.Context, key Key, dst, src []T) error {
	n := key.size()
	out, in := evenBlocks(raw.Bytes(src), n, 1), evenBlocks(raw.Bytes(dst), n, 1)
	invalid := checkBlocks("dst", len(dst), len(src)/n, n)
	if len(src)%n != 0 {
		invalid = fmt.Errorf("src has %d elements, which don't divide among %d ranks", len(src), n)
	} else if _, ok := overlap(in.bytes, out.bytes); ok {
		invalid = errors.New("dst and src overlap")
	}
	return perform(ctx, key, signatureOf[T](kindAllToAll, len(src)), invalid, func(c call) error {
		if c.eachFitsInline(len(out.bytes)) {
			return c.allToAllInline(in, out)
		}
		return c.allToAll(out.split(), func(from, _ int) []byte { return in.block(from) })
	})
}

// AllToAllV sends parts[r], of any length, to rank r, and returns what each rank
// sent to this one.
func AllToAllV[T any](ctx context.Context, key Key, parts [][]T) ([][]T, error) {
	return performFor(ctx, key, signatureOf[T](kindAllToAllV, none), checkParts(len(parts), key.size()), func(c call) ([][]T, error) {
		received := make([][]T, len(parts))
		err := c.allToAll(partBytes(parts), func(from, size int) []byte { return allocate(&received[from], size) })
		return received, err
	})
}

// allToAllInline gathers all that every rank sends in the handshake, and picks out
// the blocks that are meant for this one.
func (c call) allToAllInline(in, out blocks) error {
	all, err := c.Handshake(out.bytes, nil)
	if err != nil {
		return err
	}
	senders := evenBlocks(all, c.size, 1)
	for from := range c.size {
		copy(in.block(from), evenBlocks(senders.block(from), c.size, 1).block(c.rank))
	}
	return nil
}

// allToAll posts every part, and then receives each rank's into the memory that
// place returns for it. Each rank starts with the rank next to it, so that they
// don't all turn to the same one at once.
func (c call) allToAll(parts [][]byte, place func(from, size int) []byte) error {
	if err := c.barrier(); err != nil {
		return err
	}
	rank, n := c.rank, c.size
	for step := 1; step < n; step++ {
		to := (rank + step) % n
		c.PostSized(to, parts[to])
	}
	copy(place(rank, len(parts[rank])), parts[rank])
	for step := 1; step < n; step++ {
		from := (rank + n - step) % n
		if err := c.RecvSized(from, func(size int) []byte { return place(from, size) }); err != nil {
			return err
		}
	}
	return c.Flush()
}

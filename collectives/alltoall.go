package collectives

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/shm"
)

// AllToAll puts the j-th block of rank i's src into the i-th block of rank j's
// dst. Both are as long, a multiple of the group's size, and must not overlap.
func AllToAll[T Number](ctx context.Context, key Key, dst, src []T) error {
	n := key.size()
	out, in := evenBlocks(raw.Bytes(src), n, 1), evenBlocks(raw.Bytes(dst), n, 1)
	invalid := key.checkBlocks("dst", len(dst), len(src)/n)
	if len(src)%n != 0 {
		invalid = fmt.Errorf("src has %d elements, which don't divide among %d ranks", len(src), n)
	} else if overlap(in.bytes, out.bytes) {
		invalid = errors.New("dst and src overlap")
	}
	return perform(ctx, key, signatureOf[T](kindAllToAll, len(src)), invalid, func(c *call) error {
		if !c.rides(len(out.bytes)) {
			return c.allToAll(out.parts(), func(from, _ int) []byte { return in.block(from) })
		}
		all, err := c.open(out.bytes, nil)
		if err != nil {
			return err
		}
		for from, sent := range evenBlocks(all, n, 1).parts() {
			copy(in.block(from), evenBlocks(sent, n, 1).block(key.group.rank))
		}
		return nil
	})
}

// AllToAllV sends parts[r], of any length, to rank r, and returns what each rank
// sent to this one.
func AllToAllV[T Number](ctx context.Context, key Key, parts [][]T) ([][]T, error) {
	received := make([][]T, len(parts))
	err := perform(ctx, key, signatureOf[T](kindAllToAllV, none), key.checkParts(len(parts)), func(c *call) error {
		return c.allToAll(partBytes(parts), func(from, size int) []byte {
			received[from] = make([]T, size/raw.Size[T]())
			return raw.Bytes(received[from])
		})
	})
	if err != nil {
		return nil, err
	}
	return received, nil
}

// allToAll posts every part, and then receives into what place returns. Each rank
// starts at its neighbour, so that they don't all converge on one.
func (c *call) allToAll(parts [][]byte, place func(from, size int) []byte) error {
	if err := c.meet(); err != nil {
		return err
	}
	g := c.key.group
	for step := 1; step < g.size; step++ {
		to := (g.rank + step) % g.size
		c.putSized(to, parts[to])
	}
	copy(place(g.rank, len(parts[g.rank])), parts[g.rank])
	for step := 1; step < g.size; step++ {
		from := (g.rank + g.size - step) % g.size
		if err := c.getSized(from, func(size int) sink { return sink{bytes: place(from, size)} }); err != nil {
			return err
		}
	}
	return c.flush()
}

func overlap(a, b []byte) bool {
	x, y := shm.Address(a), shm.Address(b)
	return x < y+uintptr(len(b)) && y < x+uintptr(len(a))
}

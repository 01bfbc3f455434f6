package collectives

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// Broadcast copies root's buf into every other rank's, which is as long.
func Broadcast[T Number](ctx context.Context, key Key, root int, buf []T) error {
	s := signatureOf[T](kindBroadcast, len(buf)).withRoot(root)
	return perform(ctx, key, s, key.checkRank("root", root), func(c *call) error {
		_, err := c.broadcast(key.group.rank == root, raw.Bytes(buf))
		return err
	})
}

// BroadcastFromSource is [Broadcast] from whichever rank passes true for source,
// and returns that rank. Unless exactly one does, every rank gets an error.
func BroadcastFromSource[T Number](ctx context.Context, key Key, source bool, buf []T) (root int, err error) {
	root = none
	err = perform(ctx, key, signatureOf[T](kindBroadcastFromSource, len(buf)), nil, func(c *call) (err error) {
		root, err = c.broadcast(source, raw.Bytes(buf))
		return err
	})
	return root, err
}

// broadcast opens with a claim from each source: its rank, and buf if it is small.
func (c *call) broadcast(source bool, buf []byte) (root int, err error) {
	small := len(buf) <= c.ch.small
	claimSize := wordSize
	if small {
		claimSize += len(buf)
	}
	var claim []byte
	if source {
		claim = append(appendWord(c.scratch(claimSize)[:0], c.key.group.rank), buf[:claimSize-wordSize]...)
	}
	claims, err := c.open(claim, nil)
	if err != nil {
		return none, err
	}
	if len(claims) != claimSize {
		return none, agreed{sourcesError(claims, claimSize)}
	}
	root = word(claims)
	if !small {
		return root, c.broadcastLarge(buf, root)
	}
	if !source {
		copy(buf, claims[wordSize:])
	}
	return root, nil
}

func sourcesError(claims []byte, claimSize int) error {
	if len(claims) == 0 {
		return errors.New("no rank says that it is the source; exactly one must")
	}
	var sources []int
	for claim := range slices.Chunk(claims, claimSize) {
		sources = append(sources, word(claim))
	}
	return fmt.Errorf("%s each say that they are the source; exactly one must", ranksText(sources))
}

// broadcastLarge scatters blocks down a binomial tree and then shares them, so
// that no rank sends more than twice the buffer.
func (c *call) broadcastLarge(buf []byte, root int) error {
	g := c.key.group
	b := evenBlocks(buf, g.size, 1)
	// The rank holder has the blocks from lo up to hi, and gives away the half
	// that its own is not in.
	for lo, hi, holder := 0, g.size, root; hi-lo > 1; {
		mid := (lo + hi) / 2
		heir, given := mid, b.span(mid, hi)
		if holder >= mid {
			heir, given = lo, b.span(lo, mid)
		}
		switch g.rank {
		case holder:
			c.put(heir, given)
		case heir:
			if err := c.get(holder, given, nil); err != nil {
				return err
			}
		}
		if (g.rank < mid) != (holder < mid) {
			holder = heir
		}
		if g.rank < mid {
			hi = mid
		} else {
			lo = mid
		}
	}
	if g.rank != root { // the next step writes over what this rank passed on
		if err := c.flush(); err != nil {
			return err
		}
	}
	if err := c.shareBlocks(b, root); err != nil {
		return err
	}
	return c.flush()
}

package collectives

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/millrace-hpc/millrace/collectives/internal/keyed"
	"github.com/millrace-hpc/millrace/internal/raw"
)

// Broadcast copies root's buf into every other rank's, which is as long.
func Broadcast[T any](ctx context.Context, key Key, root int, buf []T) error {
	s := signatureOf[T](kindBroadcast, len(buf)).withRoot(root)
	return perform(ctx, key, s, checkRank("root", root, key.size()), func(c call) error {
		_, err := c.broadcast(c.rank == root, raw.Bytes(buf))
		return err
	})
}

// BroadcastFromSource is [Broadcast] from whichever rank passes true for source,
// and returns that rank. Unless exactly one does, every rank gets an error.
func BroadcastFromSource[T any](ctx context.Context, key Key, source bool, buf []T) (root int, err error) {
	root = none
	err = perform(ctx, key, signatureOf[T](kindBroadcastFromSource, len(buf)), nil, func(c call) (err error) {
		root, err = c.broadcast(source, raw.Bytes(buf))
		return err
	})
	return root, err
}

// broadcast finds the root in the handshake. A rank that is a source brings a
// claim, which is its rank, followed by buf if that fits inline. The others bring
// nothing, so every rank should end up with exactly one claim.
func (c call) broadcast(source bool, buf []byte) (root int, err error) {
	fits := len(buf) <= c.maxInline
	var inline, claim []byte
	if fits {
		inline = buf
	}
	claimSize := intSize + len(inline)
	if source {
		claim = append(appendInt(c.Scratch(claimSize)[:0], c.rank), inline...)
	}
	claims, err := c.Handshake(claim, nil)
	if err != nil {
		return none, err
	}
	if len(claims) != claimSize {
		return none, keyed.Unanimous(sourcesError(claims, claimSize))
	}
	root = readInt(claims)
	if !fits {
		return root, c.broadcastLarge(root, buf)
	}
	if !source {
		copy(buf, claims[intSize:])
	}
	return root, nil
}

func sourcesError(claims []byte, claimSize int) error {
	if len(claims) == 0 {
		return errors.New("no rank says that it is the source; exactly one must")
	}
	var sources []int
	for claim := range slices.Chunk(claims, claimSize) {
		sources = append(sources, readInt(claim))
	}
	return fmt.Errorf("%s each say that they are the source; exactly one must", ranksText(sources))
}

// broadcastLarge sends the whole of buf down a tree, if that is quicker. Otherwise it scatters one block of buf
// to each rank, and then all-gathers the blocks, so that no rank sends more than twice the buffer.
func (c call) broadcastLarge(root int, buf []byte) error {
	if c.placement != nil {
		return c.broadcastByHost(root, buf)
	}
	if c.prefersTree(len(buf)) {
		return c.flushed(c.downTree(root, func(int, int) []byte { return buf }))
	}
	b := evenBlocks(buf, c.size, 1)
	if err := c.downTree(root, b.span); err != nil {
		return err
	}
	if c.rank != root { // the all-gather writes over the blocks that this rank passed on
		if err := c.Flush(); err != nil {
			return err
		}
	}
	return c.flushed(c.allGatherBlocks(b, root))
}

// prefersTree compares the two methods for a buffer of n bytes. A tree of L levels moves it L times in a row. The other
// method takes L more steps, but moves only 2n(p-1)/p bytes. So two ranks always prefer the tree.
func (c call) prefersTree(n int) bool {
	levels, p := bits.Len(uint(c.size-1)), c.size
	bytesAStep := 2 * c.maxInline // about what could be sent in the time that one more step takes
	return n*levels-2*n*(p-1)/p <= levels*bytesAStep
}

// downTree passes data from root to every rank, by a binomial tree. needed returns what the ranks lo to hi-1 need of it.
//
// Of the ranks lo to hi-1, one is the holder, and has what they all need. It sends the
// half that it is not in their part, through that half's first rank. Both halves then have
// a holder, and each goes on alone. It doesn't flush.
func (c call) downTree(root int, needed func(lo, hi int) []byte) error {
	rank := c.rank
	for lo, hi, holder := 0, c.size, root; hi-lo > 1; {
		mid := (lo + hi) / 2
		child, half := mid, needed(mid, hi)
		if holder >= mid {
			child, half = lo, needed(lo, mid)
		}
		switch rank {
		case holder:
			c.Post(child, half)
		case child:
			if err := c.Recv(holder, half, nil); err != nil {
				return err
			}
		}
		if (rank < mid) == (child < mid) {
			holder = child
		}
		if rank < mid {
			hi = mid
		} else {
			lo = mid
		}
	}
	return nil
}

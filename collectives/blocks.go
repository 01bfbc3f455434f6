package collectives

import (
	"errors"

	"github.com/millrace-hpc/millrace/internal/vec"
)

// The steps that follow an opening. Every rank is known to be in the call by
// then, and both ends know the size of each message, so an empty one is not
// sent. Ranks here count within the group.

// put starts to send data, which stays in use until flush.
func (c *call) put(to int, data []byte) {
	if len(data) > 0 {
		c.putSized(to, data)
	}
}

// putSized is put for a receiver that doesn't know the size.
func (c *call) putSized(to int, data []byte) {
	to = c.key.group.worldRank(to)
	c.post(to, data, len(data) <= c.ch.links[to].limits().eager)
}

// get receives what a rank put, and combines it into dst or else overwrites dst.
func (c *call) get(from int, dst []byte, combine vec.Func) error {
	if len(dst) == 0 {
		return nil
	}
	return c.getSized(from, func(int) sink { return sink{dst, combine} })
}

// getSized receives a message into the sink that place returns for its size.
func (c *call) getSized(from int, place func(size int) sink) error {
	from = c.key.group.worldRank(from)
	m, err := c.next(from)
	if err != nil {
		return err
	}
	if err = c.fetch(m, place(m.size)); errors.Is(err, errWithdrawn) {
		return c.await(from, func() bool { return false }) // the sender's reason follows
	}
	return err
}

// blocks is a vector that is cut into one block for each of n ranks.
type blocks struct {
	bytes  []byte
	n      int
	unit   int   // an element's size, if the blocks are as even as elements allow
	bounds []int // otherwise the n+1 offsets of the blocks
}

func evenBlocks(bytes []byte, n, unit int) blocks { return blocks{bytes: bytes, n: n, unit: unit} }

func (b blocks) offset(i int) int {
	if b.bounds != nil {
		return b.bounds[i]
	}
	return len(b.bytes) / b.unit * i / b.n * b.unit
}

// span returns the blocks from lo up to hi.
func (b blocks) span(lo, hi int) []byte { return b.bytes[b.offset(lo):b.offset(hi):b.offset(hi)] }

func (b blocks) block(i int) []byte { return b.span(i, i+1) }

func (b blocks) parts() [][]byte {
	parts := make([][]byte, b.n)
	for i := range parts {
		parts[i] = b.block(i)
	}
	return parts
}

// arc returns count blocks from first on, in two parts as they may wrap around.
func (b blocks) arc(first, count int) [2][]byte {
	first %= b.n
	return [2][]byte{b.span(first, min(first+count, b.n)), b.span(0, max(first+count-b.n, 0))}
}

// The next two steps follow Träff, "Optimal, Non-pipelined Reduce-scatter and
// Allreduce Algorithms" (2024). Ranks stand on a circle, and each is responsible
// for an arc of blocks that starts at its own. Halving the arc, rounded up, takes
// ceil(log2 n) rounds and n-1 blocks for any n, which is the least possible.

// reduceBlocks leaves each rank's own block combined over all ranks. It spoils
// the other blocks. The order of combination depends on the group's size alone.
func (c *call) reduceBlocks(b blocks, combine vec.Func) error {
	rank := c.key.group.rank
	for arc := b.n; arc > 1; {
		half := (arc + 1) / 2
		if err := c.shift((rank+half)%b.n, b.arc(rank+half, arc-half), (rank+b.n-half)%b.n, b.arc(rank, arc-half), combine); err != nil {
			return err
		}
		arc = half
	}
	return nil
}

// shareBlocks gives every rank each rank's own block, by the same rounds in
// reverse. The rank holder, unless it is none, has them all and is sent nothing.
func (c *call) shareBlocks(b blocks, holder int) error { return c.growArc(b, b.n, holder) }

func (c *call) growArc(b blocks, arc, holder int) error {
	if arc == 1 {
		return nil
	}
	half := (arc + 1) / 2
	if err := c.growArc(b, half, holder); err != nil {
		return err
	}
	rank := c.key.group.rank
	to, from := (rank+b.n-half)%b.n, (rank+half)%b.n
	var out, in [2][]byte
	if to != holder {
		out = b.arc(rank, arc-half)
	}
	if rank != holder {
		in = b.arc(from, arc-half)
	}
	return c.shift(to, out, from, in, nil)
}

// shift is one round on the circle. It leaves its sends open: no later round of
// the same step writes what an earlier one sent.
func (c *call) shift(to int, out [2][]byte, from int, in [2][]byte, combine vec.Func) error {
	c.put(to, out[0])
	c.put(to, out[1])
	if err := c.get(from, in[0], combine); err != nil {
		return err
	}
	return c.get(from, in[1], combine)
}

// collectBlocks brings each rank's own block to its place in root's b.
func (c *call) collectBlocks(b blocks, own []byte, root int) error {
	if c.key.group.rank != root {
		c.put(root, own)
		return c.flush()
	}
	copy(b.block(root), own)
	for rank := range b.n {
		if rank != root {
			if err := c.get(rank, b.block(rank), nil); err != nil {
				return err
			}
		}
	}
	return nil
}

package collectives

import "github.com/millrace-hpc/millrace/internal/kernel/vec"

// blocks is a buffer that is cut into one block for each of n ranks.
type blocks struct {
	bytes  []byte
	n      int
	unit   int   // an element's size, if the blocks are as even as whole elements allow
	bounds []int // otherwise the n+1 offsets at which the blocks begin and end
}

func evenBlocks(bytes []byte, n, unit int) blocks { return blocks{bytes: bytes, n: n, unit: unit} }

func (b blocks) offset(i int) int {
	if b.bounds != nil {
		return b.bounds[i]
	}
	return len(b.bytes) / b.unit * i / b.n * b.unit
}

// span returns blocks lo to hi-1.
func (b blocks) span(lo, hi int) []byte { return b.bytes[b.offset(lo):b.offset(hi):b.offset(hi)] }

func (b blocks) block(i int) []byte { return b.span(i, i+1) }

// split returns every block.
func (b blocks) split() [][]byte {
	all := make([][]byte, b.n)
	for i := range all {
		all[i] = b.block(i)
	}
	return all
}

// A blockRange is consecutive blocks, where block 0 follows the last. It is two
// slices, of which the second is empty unless the range wraps around.
type blockRange [2][]byte

// cyclic returns count blocks, from block first modulo n.
func (b blocks) cyclic(first, count int) blockRange {
	first %= b.n
	return blockRange{b.span(first, min(first+count, b.n)), b.span(0, max(first+count-b.n, 0))}
}

// sendRecv posts out to one rank, and receives in from another. It doesn't flush.
func (c call) sendRecv(to int, out blockRange, from int, in blockRange, combine vec.Func) error {
	c.Post(to, out[0])
	c.Post(to, out[1])
	if err := c.Recv(from, in[0], combine); err != nil {
		return err
	}
	return c.Recv(from, in[1], combine)
}

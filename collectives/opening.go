package collectives

import (
	"context"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/millrace-hpc/millrace/internal/vec"
)

// Every collective opens with the same exchange, whatever its kind: recursive
// doubling, as in Thakur, Rabenseifner and Gropp, "Optimization of Collective
// Communication Operations in MPICH" (2005). Each message carries its sender's
// signature, and whether the sender has seen one that differs. Since the pattern
// doesn't depend on the arguments, ranks that disagree still meet, all of them
// learn of it, and no message is left over.
//
// Each rank also brings a small state, and ends with all ranks' states merged in
// rank order. For a small collective that is the whole job.

// open runs the opening with state as this rank's part, and returns the merged
// state, which is valid until the call ends. States are merged by combine, or
// concatenated if it is nil.
func (c *call) open(state []byte, combine vec.Func) ([]byte, error) {
	c.state = append(slices.Grow(c.state[:0], 64), state...) // Grow aligns it for any number
	discord, err := c.exchangeStates(c.signature, combine)
	if err != nil {
		return nil, err
	}
	if discord {
		return nil, c.mismatch()
	}
	return c.state, nil
}

// mismatch gathers everybody's signature, in a second exchange.
func (c *call) mismatch() error {
	const size = int(unsafe.Sizeof(signature{}))
	c.state = append(c.state[:0], unsafe.Slice((*byte)(unsafe.Pointer(&c.signature)), size)...)
	if _, err := c.exchangeStates(signature{}, nil); err != nil {
		return err
	}
	e := &MismatchError{Group: c.key.group.name, Key: c.key.name}
	for rank, s := range unsafe.Slice((*signature)(unsafe.Pointer(&c.state[0])), len(c.state)/size) {
		e.Calls = append(e.Calls, s.describe(c.key, rank))
	}
	return agreed{e}
}

// exchangeStates merges c.state over the group, and reports whether any two
// ranks differ in s.
func (c *call) exchangeStates(s signature, combine vec.Func) (discord bool, err error) {
	g := c.key.group
	x := exchange{c: c, signature: s, combine: combine}

	// Doubling needs a power of two. The first 2×extra ranks pair up, and the
	// odd rank of each pair stands in for both.
	extra := g.size - 1<<(bits.Len(uint(g.size))-1)
	paired, place := g.rank < 2*extra, g.rank-extra
	if paired {
		if place = g.rank / 2; g.rank%2 == 0 {
			x.send(g.rank + 1)
			x.combine, c.state = nil, c.state[:0] // the reply replaces the state
			err := x.merge(g.rank + 1)
			return x.discord, err
		}
		if err := x.merge(g.rank - 1); err != nil {
			return false, err
		}
	}
	for bit := 1; bit < g.size-extra; bit *= 2 {
		partner := place ^ bit
		partner += min(partner+1, extra)
		x.send(partner)
		if err := x.merge(partner); err != nil {
			return false, err
		}
	}
	if paired {
		x.send(g.rank - 1)
	}
	return x.discord, nil
}

type exchange struct {
	c *call
	signature
	combine vec.Func
	discord bool
}

func (x *exchange) send(to int) {
	f := x.c.frame(frameData)
	f.signature, f.discord, f.payload = x.signature, x.discord, x.c.state
	x.c.ch.send(x.c.key.group.worldRank(to), f)
}

// merge always puts the lower rank's state first, so that both partners get the
// same bits, even of a NaN.
func (x *exchange) merge(from int) error {
	c, g := x.c, x.c.key.group
	m, err := c.next(g.worldRank(from))
	if err != nil {
		return err
	}
	theirs := m.body.bytes
	x.discord = x.discord || m.discord || m.signature != x.signature
	switch {
	case x.discord:
		c.state = c.state[:0]
	case x.combine == nil && from < g.rank:
		c.state = slices.Insert(c.state, 0, theirs...)
	case x.combine == nil:
		c.state = append(c.state, theirs...)
	case from < g.rank:
		x.combine(theirs, c.state)
		copy(c.state, theirs)
	default:
		x.combine(c.state, theirs)
	}
	m.release()
	return nil
}

// Barrier returns once every rank of the group has called it.
func Barrier(ctx context.Context, key Key) error {
	return perform(ctx, key, signature{call: kindBarrier, root: none, length: none}, nil, (*call).meet)
}

// meet is an opening that carries no state.
func (c *call) meet() error {
	_, err := c.open(nil, nil)
	return err
}

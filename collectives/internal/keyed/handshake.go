package keyed

import (
	"math/bits"
	"slices"
	"unsafe"

	"github.com/millrace-hpc/millrace/collectives/internal/transport"
	"github.com/millrace-hpc/millrace/internal/kernel/vec"
)

// Handshake is the first step of every collective. It returns once every rank of
// the group has entered it, with a [Mismatch] on all of them if any two signatures
// differ.
//
// Each rank may bring some inline bytes, which travel in the handshake's own
// messages. The result is all ranks' inline bytes, merged by combine, or joined in
// rank order if combine is nil. It has the same bits on every rank, and is valid
// until the call ends. A small collective needs nothing more.
//
// The method is recursive doubling, as in Thakur, Rabenseifner and Gropp,
// "Optimization of Collective Communication Operations in MPICH" (2005). Who talks
// to whom depends on the group's size alone. So ranks that disagree on everything
// else still meet, all of them learn of it, and no message is left over.
func (c *Call) Handshake(inline []byte, combine vec.Func) ([]byte, error) {
	c.inline = append(slices.Grow(c.inline[:0], 64), inline...) // Grow aligns it for any number
	h := handshake{call: c, signature: c.signature, combine: combine}
	if err := h.run(); err != nil {
		return nil, err
	}
	if h.mismatch {
		return nil, c.gatherSignatures()
	}
	return c.inline, nil
}

// gatherSignatures returns a Mismatch that shows every rank's call. It learns them
// from a second handshake, whose inline bytes are the signatures of the first.
func (c *Call) gatherSignatures() error {
	const size = int(unsafe.Sizeof(Signature{}))
	c.inline = append(c.inline[:0], unsafe.Slice((*byte)(unsafe.Pointer(&c.signature)), size)...)
	h := handshake{call: c}
	if err := h.run(); err != nil {
		return err
	}
	e := new(Mismatch)
	for rank, s := range unsafe.Slice((*Signature)(unsafe.Pointer(&c.inline[0])), len(c.inline)/size) {
		e.Calls = append(e.Calls, c.group.describe(c.key, rank, s))
	}
	return e
}

// A handshake merges call.inline over the group.
type handshake struct {
	call      *Call
	signature Signature
	combine   vec.Func
	mismatch  bool // some two of the ranks heard from so far have different signatures
}

// run exchanges with the rank whose number differs in bit 0, then in bit 1, and so
// on. Each step doubles the ranks that each has heard from.
//
// That needs the number of ranks to be a power of two. If it is more than one by extra, the first
// 2×extra ranks form pairs, and the odd rank of each pair takes part for both. A rank's place is its
// number among those that take part. Of six ranks, 1 acts for 0, and 3 for 2, so ranks 1, 3, 4
// and 5 have places 0 to 3.
func (h *handshake) run() error {
	rank, size := h.call.group.rank, h.call.group.size
	places := 1 << (bits.Len(uint(size)) - 1)
	extra := size - places
	paired, place := rank < 2*extra, rank-extra
	if paired {
		if place = rank / 2; rank%2 == 0 {
			if err := h.sendOnly(rank + 1); err != nil {
				return err
			}
			h.combine, h.call.inline = nil, h.call.inline[:0] // the reply is the whole result
			return h.merge(rank + 1)
		}
		if err := h.merge(rank - 1); err != nil {
			return err
		}
	}
	for bit := 1; bit < places; bit *= 2 {
		partner := place ^ bit
		partner += min(partner+1, extra) // from its place to its rank
		h.send(partner)
		if err := h.merge(partner); err != nil {
			return err
		}
	}
	if paired {
		return h.sendOnly(rank - 1)
	}
	return nil
}

func (h *handshake) send(to int) {
	c := h.call
	f := c.frame(frameEager)
	f.Signature, f.mismatch = h.signature, h.mismatch
	c.post(c.group.WorldRank(to), f, c.inline)
}

func (h *handshake) sendOnly(to int) error {
	h.send(to)
	return h.call.Flush()
}

// receive returns a rank's message with its whole body. It also waits until this rank's own message has
// been sent, so that call.inline may change. Both are eager unless the budget is used up.
func (h *handshake) receive(from int) (*message, error) {
	c := h.call
	m, err := c.nextMessage(c.group.WorldRank(from))
	if err != nil {
		return nil, err
	}
	if !m.eager() {
		whole := &message{header: m.header, from: m.from, body: transport.GetBuffer(m.size)}
		if err := c.readOrFail(m, transport.Sink{Bytes: whole.body.Bytes}); err != nil {
			return nil, err
		}
		m = whole
	}
	if err := c.Flush(); err != nil {
		c.ch.consume(m)
		return nil, err
	}
	return m, nil
}

// merge takes in a rank's message. It always puts the lower rank's bytes first, so
// that both partners get the same bits, even of a NaN.
func (h *handshake) merge(from int) error {
	c := h.call
	m, err := h.receive(from)
	if err != nil {
		return err
	}
	theirs, lower := m.body.Bytes, from < c.group.rank
	h.mismatch = h.mismatch || m.mismatch || m.Signature != h.signature
	switch {
	case h.mismatch:
		c.inline = c.inline[:0]
	case h.combine == nil && lower:
		c.inline = slices.Insert(c.inline, 0, theirs...)
	case h.combine == nil:
		c.inline = append(c.inline, theirs...)
	case lower:
		h.combine(theirs, c.inline)
		copy(c.inline, theirs)
	default:
		h.combine(c.inline, theirs)
	}
	c.ch.consume(m)
	return nil
}

package collectives

import (
	"errors"
	"sync"
)

// An offerID names an offer at its receiver.
type offerID struct {
	from int
	id   uint64
}

func (f *frame) offerID() offerID { return offerID{f.from, f.id} }

// inbound is the receiver's side of an offer.
type inbound struct {
	// Guarded by ch.mu.
	box       *mailbox // valid while the offer is in ch.offers
	receiver  *call    // the call that waits for its chunks
	withdrawn bool
	complete  bool

	mu       sync.Mutex // guards the stream's state, and is held while a chunk is written
	to       sink
	streamed bool // chunks have been asked for
	got      int
	asked    int
}

// errWithdrawn means that the sender cancelled a message before it was whole.
var errWithdrawn = errors.New("the sender withdrew its message")

// fetch moves a message's payload into a sink of its size. After any error but
// errWithdrawn, the sink is no longer in use and the message can be fetched again.
func (c *call) fetch(m *message, to sink) error {
	if m.body != nil {
		to.write(0, m.body.bytes)
		m.release()
		return nil
	}
	if !m.lent {
		return c.stream(m, to)
	}
	ch := c.ch
	taken, err := ch.links[m.from].(lender).take(&m.frame, to)
	if err != nil {
		return err
	}
	if taken {
		ch.send(m.from, frame{header: header{kind: frameTaken, id: m.id}})
	}
	ch.mu.Lock()
	delete(ch.offers, m.offerID())
	ch.mu.Unlock()
	if !taken {
		return errWithdrawn
	}
	return nil
}

func (c *call) stream(m *message, to sink) error {
	ch := c.ch
	ch.streams.Add(1)
	defer ch.streams.Add(-1)
	m.mu.Lock()
	first := !m.streamed
	if first {
		m.asked = ch.links[m.from].limits().window
	}
	ask := frame{header: header{kind: frameAsk, id: m.id, size: m.asked}}
	m.streamed = true
	m.redirectLocked(to)
	m.mu.Unlock()
	if first {
		ch.send(m.from, ask)
	}

	ch.mu.Lock()
	m.receiver = c
	err := c.awaitLocked(m.from, func() bool { return m.complete || m.withdrawn })
	if m.receiver = nil; m.withdrawn {
		err = errWithdrawn
	}
	ch.mu.Unlock()
	if err != nil {
		// The sender may already count the message as delivered, so the rest of
		// it must go somewhere: to memory of its own, if anyone can still want it.
		var keep sink
		if !c.call.collective() && !errors.Is(err, errWithdrawn) {
			keep.bytes = make([]byte, m.size)
		}
		m.mu.Lock()
		m.redirectLocked(keep)
		m.mu.Unlock()
	}
	return err
}

// redirectLocked moves what has arrived, and what will, to another sink. The
// zero sink discards.
func (in *inbound) redirectLocked(to sink) {
	if to.bytes != nil {
		to.write(0, in.to.bytes[:in.got])
	}
	in.to = to
}

func (ch *channel) onChunk(f *frame) {
	ch.mu.Lock()
	m := ch.offers[f.offerID()]
	ch.mu.Unlock()
	if m == nil {
		return
	}
	window := ch.links[f.from].limits().window
	m.mu.Lock()
	if m.to.bytes != nil {
		m.to.write(m.got, f.payload)
	}
	m.got += len(f.payload)
	complete := m.got == m.size
	more := m.asked < m.size && m.asked-m.got <= window/2
	if more {
		m.asked = m.got + window
	}
	ask := frame{header: header{kind: frameAsk, id: m.id, size: m.asked}}
	m.mu.Unlock()
	if more {
		ch.send(f.from, ask)
	}
	if complete {
		ch.mu.Lock()
		m.complete = true
		ch.settleLocked(m)
		ch.mu.Unlock()
	}
}

// settleLocked forgets an offer about which no more frames will come.
func (ch *channel) settleLocked(m *message) {
	delete(ch.offers, m.offerID())
	if m.receiver != nil {
		m.receiver.signalLocked()
	}
}

func (ch *channel) onWithdraw(f *frame) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	m := ch.offers[f.offerID()]
	if m == nil {
		return
	}
	m.withdrawn = true
	ch.settleLocked(m)
	// A collective's place in the queue must stay, or its next message would be
	// taken for this one. The key is about to be spent, which clears the queue.
	if !m.collective && m.box.remove(m) {
		ch.tidyBoxLocked(m.box)
	}
}

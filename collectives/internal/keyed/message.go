package keyed

import (
	"strings"
	"sync"

	"github.com/millrace-hpc/millrace/collectives/internal/transport"
)

// A message has arrived and has not yet been received. It is either eager, and has
// a body, or the start of a rendezvous, and has an inbound.
type message struct {
	header
	from    *peer
	charged int      // the bytes of the budget that the sender has charged for it
	next    *message // in its sender's queue
	body    *transport.Buffer
	*inbound
}

var messagePool = sync.Pool{New: func() any { return new(message) }}

func (m *message) eager() bool { return m.body != nil }

// consume frees the budget and the memory of a message that has been read.
func (ch *Channel) consume(m *message) {
	ch.refund(m.from, m.charged)
	if m.eager() {
		m.body.Release()
		messagePool.Put(m)
	}
}

// discardLocked drops a message that no call will read.
func (ch *Channel) discardLocked(m *message) {
	ch.refundLocked(m.from, m.charged)
	if m.inbound != nil {
		ch.finishReceivingLocked(m)
	}
}

func (ch *Channel) onMessage(f *frame) {
	m := messagePool.Get().(*message)
	*m = message{header: f.header, from: f.from}
	if f.kind == frameEager {
		m.size, m.body = len(f.payload), transport.CopyOf(f.payload)
	}
	if f.kind != frameRequestToSend {
		m.charged = cost(f.key, m.size)
	}
	if refused := ch.admit(f, m); refused {
		ch.refuse(f)
	}
}

// admit hands a message to the call that waits for it, or else queues or refuses it.
func (ch *Channel) admit(f *frame, m *message) (refused bool) {
	at := f.address()
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if ch.closing || ch.aborted != nil || ch.spent[at] != nil || ch.failed[at.group] != nil {
		ch.discardLocked(m)
		return false
	}
	box := ch.boxes[at]
	if f.kind == frameRequestToSend && ch.refusesLocked(f, box) {
		ch.refusals[f.from]++
		return true
	}
	if box == nil {
		at.key = strings.Clone(at.key)
		box = ch.openBoxLocked(at)
	}
	if !m.eager() {
		m.inbound = &inbound{loan: f.loan, box: box}
		ch.receiving[m.rendezvousID()] = m
	}
	if f.kind == frameRequestToSend {
		m.reserved = cost(f.key, 0)
		m.from.requests += m.reserved
	}
	if !box.handOver(m) {
		box.pushBack(m)
		ch.runHookLocked(box.address)
	}
	return false
}

// nextMessage waits for the next message from a world rank, or from AnyRank, and
// takes it out of the call's mailbox.
func (c *Call) nextMessage(from int) (*message, error) {
	ch := c.ch
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if m := c.box.pop(from); m != nil {
		return m, nil
	}
	if c.peer, c.wantsMessage = from, true; len(ch.refusals) > 0 {
		ch.askForRefusedLocked(c.address(), from)
	}
	err := c.awaitLocked(from, func() bool { return c.got != nil })
	m := c.got
	c.got, c.wantsMessage = nil, false
	return m, err
}

// read moves a message's payload into a sink of its size. It can't fail for an
// eager message. After any error the sink is no longer in use, and the caller must
// put the message back or discard it.
func (c *Call) read(m *message, to transport.Sink) (err error) {
	switch {
	case m.eager():
		to.Put(0, m.body.Bytes)
	case m.loan != nil:
		err = c.readLoan(m, to)
	default:
		err = c.readStream(m, to)
	}
	if err == nil {
		c.ch.consume(m)
	}
	return err
}

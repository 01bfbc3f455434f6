package keyed

import (
	"strings"
	"sync"

	"github.com/millrace-hpc/millrace/collectives/internal/transport"
)

// A message has arrived and has not yet been received. It is either eager, and has
// a body, or a request to send, and has an inbound.
type message struct {
	header
	from int      // a world rank
	next *message // in its sender's queue
	body *transport.Buffer
	*inbound
}

var messagePool = sync.Pool{New: func() any { return new(message) }}

func (m *message) eager() bool { return m.body != nil }

// release recycles an eager message.
func (m *message) release() {
	m.body.Release()
	messagePool.Put(m)
}

// sendEager sends data whole to a world rank, and has finished with it on return.
func (c *Call) sendEager(to int, data []byte) {
	f := c.frame(frameEager)
	f.payload = data
	c.ch.send(to, f)
}

// onMessage hands a message to the call that waits for it, or else queues it.
func (ch *Channel) onMessage(f *frame) {
	m := messagePool.Get().(*message)
	*m = message{header: f.header, from: f.from}
	if f.kind == frameEager {
		m.size, m.body = len(f.payload), transport.GetBuffer(len(f.payload))
		copy(m.body.Bytes, f.payload)
	}
	at := f.address()
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if ch.closing || ch.aborted != nil || ch.spent[at] != nil {
		return // no call will ever want it
	}
	box := ch.boxes[at]
	if box == nil {
		at.key = strings.Clone(at.key)
		box = ch.openBoxLocked(at)
	}
	if !m.eager() {
		m.inbound = &inbound{loan: f.loan, box: box}
		ch.receiving[m.rendezvousID()] = m
	}
	if !box.handOver(m) {
		box.pushBack(m)
		ch.runHookLocked(box.address)
	}
}

// nextMessage waits for the next message from a world rank, or from AnyRank, and
// takes it out of the call's mailbox.
func (c *Call) nextMessage(from int) (*message, error) {
	c.ch.mu.Lock()
	defer c.ch.mu.Unlock()
	if m := c.box.pop(from); m != nil {
		return m, nil
	}
	c.wantsMessage = true
	err := c.awaitLocked(from, func() bool { return c.got != nil })
	m := c.got
	c.got, c.wantsMessage = nil, false
	return m, err
}

// read moves a message's payload into a sink of its size. It can't fail for an
// eager message. After any error but errWithdrawn, the sink is no longer in use,
// and the message can be read again.
func (c *Call) read(m *message, to transport.Sink) error {
	switch {
	case m.eager():
		to.Put(0, m.body.Bytes)
		m.release()
		return nil
	case m.loan != nil:
		return c.readLoan(m, to)
	}
	return c.readStream(m, to)
}

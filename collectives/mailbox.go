package collectives

import (
	"slices"
	"strings"
	"sync"
)

// A message has arrived and has not yet been received. It is whole if body is
// set; otherwise it is an offer.
type message struct {
	frame // without its key and payload
	body  *buffer
	next  *message // in its sender's queue
	*inbound
}

var messagePool = sync.Pool{New: func() any { return new(message) }}

// release recycles a whole message.
func (m *message) release() {
	m.body.release()
	messagePool.Put(m)
}

// A mailbox is where one address's messages and calls meet. It exists only while
// it holds either. Everything in it is guarded by channel.mu.
type mailbox struct {
	address
	calls  []*call // a collective, or receives in the order in which they began
	queues []queue // one for each sender with messages here
}

type queue struct {
	from       int
	head, tail *message
}

func (ch *channel) openBoxLocked(at address) *mailbox {
	box := ch.spareBox
	if box == nil {
		box = new(mailbox)
	}
	box.address, ch.boxes[at], ch.spareBox = at, box, nil
	return box
}

func (ch *channel) tidyBoxLocked(box *mailbox) {
	if len(box.calls) == 0 && len(box.queues) == 0 {
		delete(ch.boxes, box.address)
		ch.spareBox = box
	}
}

func (ch *channel) leaveBoxLocked(c *call) {
	i := slices.Index(c.box.calls, c)
	c.box.calls = slices.Delete(c.box.calls, i, i+1)
	ch.tidyBoxLocked(c.box)
}

func (ch *channel) onMessage(f *frame) {
	m := messagePool.Get().(*message)
	*m = message{frame: frame{header: f.header, from: f.from, loan: f.loan}}
	if f.kind == frameData {
		m.size, m.body = len(f.payload), getBuffer(len(f.payload))
		copy(m.body.bytes, f.payload)
	}
	at := f.address()
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if ch.closing || ch.aborted != nil || ch.spent[at] != nil {
		return
	}
	box := ch.boxes[at]
	if box == nil {
		at.key = strings.Clone(at.key)
		box = ch.openBoxLocked(at)
	}
	if f.kind == frameOffer {
		m.inbound = &inbound{box: box}
		ch.offers[m.offerID()] = m
	}
	if !box.handOver(m) {
		box.pushBack(m)
		ch.runHookLocked(box)
	}
}

// AfterMessage calls f on a goroutine of its own, once, as soon as a message is
// waiting unreceived on the key. It replaces any f that is still registered for
// the key. It suits a key that is rarely used, since nothing runs until then.
// A panic in f aborts the channel.
func AfterMessage(key Key, f func()) {
	if key.group == nil {
		return
	}
	ch, at := key.group.ch, address{group: key.group.id, key: key.name}
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.hooks[at] = f
	if box := ch.boxes[at]; box != nil && len(box.queues) > 0 {
		ch.runHookLocked(box)
	}
}

func (ch *channel) runHookLocked(box *mailbox) {
	if f := ch.hooks[box.address]; f != nil {
		delete(ch.hooks, box.address)
		go ch.guard(f)
	}
}

// handOver gives m to the first call that waits for it, if there is one.
func (box *mailbox) handOver(m *message) bool {
	for _, c := range box.calls {
		if c.receiving && (c.peer == m.from || c.peer == AnyRank) {
			c.got, c.receiving = m, false
			c.signalLocked()
			return true
		}
	}
	return false
}

// queueIndex returns -1 if the sender has no message here. Any queue will do for AnyRank.
func (box *mailbox) queueIndex(from int) int {
	return slices.IndexFunc(box.queues, func(q queue) bool { return q.from == from || from == AnyRank })
}

func (box *mailbox) pushBack(m *message) {
	if i := box.queueIndex(m.from); i >= 0 {
		q := &box.queues[i]
		q.tail.next, q.tail = m, m
	} else {
		box.queues = append(box.queues, queue{m.from, m, m})
	}
}

// putBack undoes a receive.
func (box *mailbox) putBack(m *message) {
	if box.handOver(m) {
		return
	}
	if i := box.queueIndex(m.from); i >= 0 {
		m.next, box.queues[i].head = box.queues[i].head, m
	} else {
		box.queues = slices.Insert(box.queues, 0, queue{m.from, m, m})
	}
}

// pop returns a sender's oldest message, or nil. The sender then goes to the
// back, so that receiving from AnyRank starves nobody.
func (box *mailbox) pop(from int) *message {
	i := box.queueIndex(from)
	if i < 0 {
		return nil
	}
	q := box.queues[i]
	box.queues = slices.Delete(box.queues, i, i+1)
	m := q.head
	if q.head, m.next = m.next, nil; q.head != nil {
		box.queues = append(box.queues, q)
	}
	return m
}

// remove reports whether m was in its sender's queue.
func (box *mailbox) remove(m *message) bool {
	i := box.queueIndex(m.from)
	if i < 0 {
		return false
	}
	q := &box.queues[i]
	var previous *message
	for at := &q.head; *at != nil; previous, at = *at, &(*at).next {
		if *at != m {
			continue
		}
		if *at = m.next; q.tail == m {
			q.tail = previous
		}
		if q.head == nil {
			box.queues = slices.Delete(box.queues, i, i+1)
		}
		return true
	}
	return false
}

// next waits for the next message from a world rank, or from AnyRank.
func (c *call) next(from int) (*message, error) {
	c.ch.mu.Lock()
	defer c.ch.mu.Unlock()
	if m := c.box.pop(from); m != nil {
		return m, nil
	}
	c.receiving = true
	err := c.awaitLocked(from, func() bool { return c.got != nil })
	m := c.got
	c.got, c.receiving = nil, false
	return m, err
}

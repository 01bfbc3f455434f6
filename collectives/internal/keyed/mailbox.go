package keyed

import "slices"

// A mailbox is where one address's messages and calls meet. It exists only while
// it holds either, so a finished key leaves nothing behind. Everything in it is
// guarded by Channel.mu.
type mailbox struct {
	address
	calls  []*Call // a collective, or receives in the order in which they began
	queues []queue // one for each sender with messages here
}

// A queue holds one sender's messages, oldest first. It is never empty.
type queue struct {
	from       int
	head, tail *message
}

func (ch *Channel) openBoxLocked(at address) *mailbox {
	box := ch.freeBox
	if box == nil {
		box = new(mailbox)
	}
	box.address, ch.boxes[at], ch.freeBox = at, box, nil
	return box
}

func (ch *Channel) dropBoxIfEmptyLocked(box *mailbox) {
	if len(box.calls) == 0 && len(box.queues) == 0 {
		delete(ch.boxes, box.address)
		ch.freeBox = box
	}
}

func (ch *Channel) leaveBoxLocked(c *Call) {
	i := slices.Index(c.box.calls, c)
	c.box.calls = slices.Delete(c.box.calls, i, i+1)
	ch.dropBoxIfEmptyLocked(c.box)
}

// waiter returns the first call that waits for a message from a world rank, or nil.
func (box *mailbox) waiter(from int) *Call {
	for _, c := range box.calls {
		if c.wantsMessage && (c.peer == from || c.peer == AnyRank) {
			return c
		}
	}
	return nil
}

// handOver gives m to the first call that waits for it, and reports whether there was one.
func (box *mailbox) handOver(m *message) bool {
	c := box.waiter(m.from.rank)
	if c != nil {
		c.got, c.wantsMessage = m, false
		c.signalLocked()
	}
	return c != nil
}

// emptyLocked discards all the messages of a mailbox, which may then be gone.
func (ch *Channel) emptyLocked(box *mailbox) {
	for _, q := range box.queues {
		for m := q.head; m != nil; m = m.next {
			ch.discardLocked(m)
		}
	}
	box.queues = nil
	ch.dropBoxIfEmptyLocked(box)
}

// queueIndex returns the index of a sender's queue, or -1 if it has no message here. For AnyRank it is the first queue's.
func (box *mailbox) queueIndex(from int) int {
	return slices.IndexFunc(box.queues, func(q queue) bool { return q.from == from || from == AnyRank })
}

func (box *mailbox) pushBack(m *message) {
	if i := box.queueIndex(m.from.rank); i >= 0 {
		q := &box.queues[i]
		q.tail.next, q.tail = m, m
	} else {
		box.queues = append(box.queues, queue{m.from.rank, m, m})
	}
}

// pushFront undoes a pop. If another call has begun to wait meanwhile, it gets m.
func (box *mailbox) pushFront(m *message) {
	if box.handOver(m) {
		return
	}
	if i := box.queueIndex(m.from.rank); i >= 0 {
		m.next, box.queues[i].head = box.queues[i].head, m
	} else {
		box.queues = slices.Insert(box.queues, 0, queue{m.from.rank, m, m})
	}
}

// pop returns a sender's oldest message, or nil. The sender's queue then goes to
// the back, so that receiving from AnyRank starves nobody.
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

// remove takes m out of its sender's queue, and reports whether it was there.
func (box *mailbox) remove(m *message) bool {
	i := box.queueIndex(m.from.rank)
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

func (box *mailbox) bytes() (total int) {
	for _, q := range box.queues {
		for m := q.head; m != nil; m = m.next {
			if total += m.charged; !m.eager() {
				total += m.reserved
			}
		}
	}
	return total
}

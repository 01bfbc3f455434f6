package keyed

import (
	"slices"
	"sync"

	"github.com/millrace-hpc/millrace/collectives/internal/transport"
)

// An outbound is the sender's side of a rendezvous: a message whose bytes stay in
// the caller's buffer until the receiver is ready for them.
type outbound struct {
	id    uint64
	group uint64
	to    *peer
	size  int
	loan  transport.Loan // nil if the bytes must be streamed
	// needsNoAck says that the receiver will never ask for the stream again. So it is with an
	// early message, whose chunks the receiver holds, and with a collective's, whose call fails instead.
	// Any other stream may be restarted until the receiver has acknowledged it.
	needsNoAck bool

	mu        sync.Mutex // guards the stream's state, and is held while its frames are sent
	data      []byte
	sent      int  // bytes
	inFlight  int  // chunks that the link is still reading
	ended     bool // the end of the stream has been sent, since it last started
	committed bool // the end has been sent at least once, so the receiver may have the message
	withdrawn bool

	// Guarded by ch.mu.
	call      *Call // nil once its call has ended; see reclaimStream
	streaming bool  // the poller has been told of the stream
	refused   bool  // the receiver has refused the request
	wanted    bool  // the receiver has since asked for the request again
	done      bool  // data is no longer needed
}

// post starts to send data to a world rank, in the quickest way that the budget
// allows. data stays in use until Flush or withdrawAll.
func (c *Call) post(to int, h *frame, data []byte) {
	p := c.ch.peer(to)
	c.postTo(p, h, data, c.chargeIfAhead(p, data))
}

// chargeIfAhead reports whether data may be sent ahead of its receive, as an eager
// or an early message. If so, it charges the budget.
func (c *Call) chargeIfAhead(p *peer, data []byte) bool {
	return len(data) <= max(p.limits.Eager, p.limits.Early) && c.ch.charge(p, cost(c.key, len(data)))
}

// postTo is the rest of post. ahead is the result of chargeIfAhead.
func (c *Call) postTo(p *peer, h *frame, data []byte, ahead bool) {
	ch := c.ch
	if ahead && len(data) <= p.limits.Eager {
		h.kind, h.payload = frameEager, data
		ch.send(p, h)
		return
	}
	o := &outbound{id: ch.lastID.Add(1), group: c.group.id, to: p, size: len(data), needsNoAck: ahead || c.collective(), data: data, call: c}
	if h.kind = frameEarly; !ahead {
		// The receiver of a collective is probably in the call. That of a send may come much later.
		h.kind, o.loan = frameRequestToSend, p.link.Lend(data, c.collective())
	}
	h.id, h.size, h.loan = o.id, o.size, o.loan
	c.posted, c.request = append(c.posted, o), h.header
	ch.mu.Lock()
	ch.sending[o.id] = o
	ch.mu.Unlock()
	ch.send(p, h)
	if ahead {
		ch.stream(o.id, o.size, false)
	}
}

// Flush waits until the buffers of everything posted may change again.
func (c *Call) Flush() error {
	if len(c.posted) == 0 {
		return nil
	}
	for _, o := range c.posted {
		if err := c.awaitSent(o); err != nil {
			return err
		}
	}
	c.withdrawAll() // all are done, so this cancels nothing, and only forgets them
	return nil
}

// awaitSent waits until a rendezvous is done. If the receiver refuses the request and later wants it,
// it repeats c.request. That is the right one: only a send or a handshake is ever refused, and
// those have one request open at a time.
func (c *Call) awaitSent(o *outbound) error {
	ch := c.ch
	for {
		ch.mu.Lock()
		err := c.awaitLocked(o.to.rank, func() bool { return o.done || o.wanted })
		again := o.wanted
		if again {
			o.refused, o.wanted = false, false
		}
		ch.mu.Unlock()
		if !again {
			return err
		}
		ch.settleRefusal(o.to)
		ch.send(o.to, &frame{header: c.request, key: c.key, loan: o.loan})
	}
}

// stream sends a rendezvous's chunks, up to the byte cleared. It runs on whichever
// goroutine is polling, so a stream needn't wait for its call to be scheduled.
func (ch *Channel) stream(id uint64, cleared int, restart bool) {
	ch.mu.Lock()
	o := ch.sending[id]
	if o != nil && !o.streaming {
		o.streaming = true
		ch.poller.AddStreams(1)
	}
	ch.mu.Unlock()
	if o == nil {
		return // it has been withdrawn
	}
	o.mu.Lock()
	if restart && !o.withdrawn {
		o.sent, o.ended = 0, false
		ch.send(o.to, &frame{header: header{kind: frameRestarted, id: id}})
	}
	for !o.withdrawn && o.sent < min(cleared, o.size) {
		chunk := o.data[o.sent:min(o.sent+o.to.limits.Chunk, o.size)]
		if o.sent += len(chunk); o.to.streamer != nil {
			o.inFlight++
			o.to.streamer.SendChunk(id, chunk)
		} else {
			ch.send(o.to, &frame{header: header{kind: frameChunk, id: id}, payload: chunk})
		}
	}
	ch.endStreamAndUnlock(o)
}

// ChunkSent notes that a link has finished reading a chunk.
func (ch *Channel) ChunkSent(id uint64) {
	ch.mu.Lock()
	o := ch.sending[id]
	ch.mu.Unlock()
	if o != nil {
		o.mu.Lock()
		o.inFlight--
		ch.endStreamAndUnlock(o)
	}
}

// endStreamAndUnlock sends the stream-end, if the link has finished reading every chunk. Until then the
// caller could cancel and change the bytes, so the receiver trusts no chunk before the stream-end.
func (ch *Channel) endStreamAndUnlock(o *outbound) {
	ends := o.sent == o.size && o.inFlight == 0 && !o.ended && !o.withdrawn
	if ends {
		o.ended, o.committed = true, true
		ch.send(o.to, &frame{header: header{kind: frameStreamEnd, id: o.id}})
	}
	o.mu.Unlock()
	if ends && o.needsNoAck {
		ch.finishSending(o.id)
	}
}

// finishSending tells a call that a rendezvous no longer needs its buffer.
func (ch *Channel) finishSending(id uint64) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	o := ch.sending[id]
	if o == nil {
		return
	}
	if o.done = true; o.call == nil {
		ch.forgetLocked(o)
	} else {
		o.call.signalLocked()
	}
}

func (ch *Channel) forgetLocked(o *outbound) {
	delete(ch.sending, o.id)
	if o.streaming {
		o.streaming = false
		ch.poller.AddStreams(-1)
	}
}

// withdrawAll takes back the buffers of all the call's rendezvous, without waiting
// for any receiver. It reports whether that cancelled a message.
func (c *Call) withdrawAll() (cancelled bool) {
	for _, o := range c.posted {
		cancelled = c.withdraw(o) || cancelled
	}
	clear(c.posted)
	c.posted = c.posted[:0]
	return cancelled
}

func (c *Call) withdraw(o *outbound) (cancelled bool) {
	ch := c.ch
	var inDoubt bool
	if o.loan != nil {
		cancelled = o.loan.Reclaim()
	} else {
		cancelled, inDoubt = ch.reclaimStream(o)
	}
	ch.mu.Lock()
	refused := o.refused
	if refused {
		ch.unqueueRefusedLocked(o)
	}
	if o.call = nil; o.done || !inDoubt || c.group.abortedLocked() != nil {
		ch.forgetLocked(o)
	}
	if cancelled && !refused {
		o.to.withdrawals++
	}
	// The receiver asked for a refused request, and this one was chosen. It will not be repeated
	// now, so the next refused request to the same address must be, or that receive would wait for ever.
	passOn := o.wanted
	ch.mu.Unlock()
	switch {
	case refused:
		ch.settleRefusal(o.to)
	case cancelled:
		ch.send(o.to, &frame{header: header{kind: frameWithdraw, id: o.id}})
	}
	if passOn {
		wanted := c.address().frame(frameWanted)
		wanted.from = o.to
		ch.onWanted(wanted)
	}
	return cancelled
}

// A cancelled send leaves two frames on its link: the request and its withdrawal. To a rank that has
// stopped, they would pile up without limit. So a send waits to make its request while
// maxWithdrawals to that rank are unacknowledged.
const maxWithdrawals = 64

func (c *Call) awaitWithdrawals(p *peer) error {
	c.ch.mu.Lock()
	defer c.ch.mu.Unlock()
	return c.awaitLocked(p.rank, func() bool { return p.withdrawals < maxWithdrawals })
}

func (ch *Channel) onWithdrawn(f *frame) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if f.from.withdrawals--; f.from.withdrawals == maxWithdrawals-1 {
		for _, c := range ch.calls {
			if c.signature.Kind == KindSend && c.peer == f.from.rank {
				c.signalLocked()
			}
		}
	}
}

// reclaimStream ends a stream's use of the caller's buffer.
//
// If the stream-end has been sent and not acknowledged, the message is in doubt: the receive may have
// it all, or may have been cancelled. The send must then count as done. So the rendezvous outlives
// its call, with a copy of the bytes in case a later receive restarts it.
func (ch *Channel) reclaimStream(o *outbound) (cancelled, inDoubt bool) {
	ch.mu.Lock()
	done := o.done
	ch.mu.Unlock()
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.committed || o.needsNoAck || done {
		o.withdrawn = true
		return !o.committed, false
	}
	if o.data = slices.Clone(o.data); o.inFlight > 0 {
		// The stream has restarted, and the link is still reading the caller's buffer, which may now change.
		o.sent = 0
		ch.send(o.to, &frame{header: header{kind: frameSpoiled, id: o.id}})
	}
	return false, true
}

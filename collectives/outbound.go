package collectives

import "sync"

// An outbound is a message that waits at its sender until the receiver is
// ready. The receiver then reads it in place, if it was lent, or else asks for
// it as a stream of chunks.
type outbound struct {
	id      uint64
	to      int
	endLoan func() (revoked bool) // nil for a stream

	mu   sync.Mutex // guards the stream's state, and is held while chunks are sent
	data []byte
	sent int
	over bool // the last chunk has gone, or data is the caller's again

	// Guarded by ch.mu.
	call  *call // valid while the offer is in ch.offered
	asked bool  // it counts among ch.streams
	done  bool
}

// post starts to send data to a world rank. Unless it goes eagerly, data stays
// in use until flush or withdrawAll.
func (c *call) post(to int, data []byte, eager bool) {
	ch := c.ch
	if eager {
		f := c.frame(frameData)
		f.payload = data
		ch.send(to, f)
		return
	}
	o := &outbound{id: ch.lastID.Add(1), to: to, data: data, call: c}
	offer := c.frame(frameOffer)
	offer.id, offer.size = o.id, len(data)
	if l, ok := ch.links[to].(lender); ok {
		o.endLoan = l.lend(&offer, data)
		offer.lent = o.endLoan != nil
	}
	c.sends = append(c.sends, o)
	ch.mu.Lock()
	ch.offered[o.id] = o
	ch.mu.Unlock()
	ch.send(to, offer)
}

// flush waits until everything posted has been received.
func (c *call) flush() error {
	for _, o := range c.sends {
		if err := c.await(o.to, func() bool { return o.done }); err != nil {
			return err
		}
	}
	c.withdrawAll()
	return nil
}

// withdrawAll takes back the buffers of everything posted, and reports whether
// any of it went unreceived.
func (c *call) withdrawAll() (withdrawn bool) {
	ch := c.ch
	for _, o := range c.sends {
		ch.mu.Lock()
		delete(ch.offered, o.id)
		if o.asked {
			ch.streams.Add(-1)
		}
		ch.mu.Unlock()
		if o.reclaim() {
			withdrawn = true
			ch.send(o.to, frame{header: header{kind: frameWithdraw, id: o.id}})
		}
	}
	clear(c.sends)
	c.sends = c.sends[:0]
	return withdrawn
}

// reclaim ends all use of the data, and reports whether that cut the message short.
func (o *outbound) reclaim() bool {
	if o.endLoan != nil {
		return o.endLoan()
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	cut := !o.over
	o.over = true
	return cut
}

func (ch *channel) onTaken(f *frame) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if o := ch.offered[f.id]; o != nil {
		o.done = true
		o.call.signalLocked()
	}
}

// onAsk streams on the poller's goroutine, so the sender need not be scheduled.
func (ch *channel) onAsk(f *frame) {
	ch.mu.Lock()
	o := ch.offered[f.id]
	if o != nil && !o.asked {
		o.asked = true
		ch.streams.Add(1)
	}
	ch.mu.Unlock()
	if o == nil {
		return
	}
	chunk := ch.links[o.to].limits().chunk
	o.mu.Lock()
	for !o.over && (o.sent < f.size || o.sent == len(o.data)) {
		end := min(o.sent+chunk, len(o.data))
		ch.send(o.to, frame{header: header{kind: frameChunk, id: o.id}, payload: o.data[o.sent:end]})
		o.sent, o.over = end, end == len(o.data)
	}
	over := o.over
	o.mu.Unlock()
	if over {
		ch.onTaken(f)
	}
}

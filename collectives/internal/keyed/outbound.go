package keyed

import (
	"sync"

	"github.com/millrace-hpc/millrace/collectives/internal/transport"
)

// An outbound is the sender's side of a rendezvous: a message whose bytes stay in
// the caller's buffer until the receiver is ready for them.
type outbound struct {
	id   uint64
	to   int            // a world rank
	loan transport.Loan // nil if the bytes must be streamed

	mu    sync.Mutex // guards the stream's state, and is held while chunks are sent
	data  []byte
	sent  int
	ended bool // no more chunks will go: the last has gone, or the message was withdrawn

	// Guarded by ch.mu.
	call      *Call // valid while the outbound is in ch.sending
	streaming bool  // the poller has been told of the stream
	done      bool  // data is no longer needed
}

// requestToSend begins a rendezvous with a world rank. data stays in use until
// Flush or withdrawAll.
func (c *Call) requestToSend(to int, data []byte) {
	ch := c.ch
	// The receiver of a collective is known to be in the call. That of a send may come much later.
	loan := ch.links[to].Lend(data, c.collective())
	o := &outbound{id: ch.lastID.Add(1), to: to, loan: loan, data: data, call: c}
	c.posted = append(c.posted, o)
	ch.mu.Lock()
	ch.sending[o.id] = o
	ch.mu.Unlock()

	request := c.frame(frameRequestToSend)
	request.id, request.size, request.loan = o.id, len(data), loan
	ch.send(to, request)
}

// onClearToSend sends the chunks that the receiver has room for. It does that on
// the goroutine that is polling, so a stream needn't wait for its call to be scheduled.
func (ch *Channel) onClearToSend(f *frame) {
	ch.mu.Lock()
	o := ch.sending[f.id]
	if o != nil && !o.streaming {
		o.streaming = true
		ch.poller.AddStreams(1)
	}
	ch.mu.Unlock()
	if o == nil {
		return // it has been withdrawn
	}
	chunk := ch.links[o.to].Limits().Chunk
	o.mu.Lock()
	for !o.ended && (o.sent < f.size || len(o.data) == 0) { // an empty message is one empty chunk
		end := min(o.sent+chunk, len(o.data))
		ch.send(o.to, &frame{header: header{kind: frameChunk, id: o.id}, payload: o.data[o.sent:end]})
		o.sent, o.ended = end, end == len(o.data)
	}
	ended := o.ended
	o.mu.Unlock()
	if ended {
		ch.finishSending(o.id)
	}
}

// finishSending tells a call that a rendezvous no longer needs its buffer.
func (ch *Channel) finishSending(id uint64) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if o := ch.sending[id]; o != nil {
		o.done = true
		o.call.signalLocked()
	}
}

// withdrawAll takes back the buffers of all the call's rendezvous, without waiting
// for any receiver. It reports whether that cancelled a message.
func (c *Call) withdrawAll() (cancelled bool) {
	ch := c.ch
	for _, o := range c.posted {
		ch.mu.Lock()
		delete(ch.sending, o.id)
		if o.streaming {
			ch.poller.AddStreams(-1)
		}
		ch.mu.Unlock()
		if o.reclaim() {
			cancelled = true
			ch.send(o.to, &frame{header: header{kind: frameWithdraw, id: o.id}})
		}
	}
	clear(c.posted)
	c.posted = c.posted[:0]
	return cancelled
}

// reclaim ends all use of the data, and reports whether that cut the message short.
func (o *outbound) reclaim() bool {
	if o.loan != nil {
		return o.loan.Reclaim()
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	cut := !o.ended
	o.ended = true
	return cut
}

package keyed

import (
	"errors"
	"slices"
	"sync"

	"github.com/millrace-hpc/millrace/collectives/internal/transport"
)

// An inbound is the receiver's side of a rendezvous.
type inbound struct {
	loan transport.Loan // nil if the bytes must be streamed

	// Guarded by ch.mu.
	box       *mailbox // valid while the message is in ch.receiving
	reader    *Call    // the call that waits for the stream to end
	reserved  int      // the bytes that its request to send counts for in from.requests
	withdrawn bool     // the sender has cancelled it
	complete  bool     // its stream has ended

	mu       sync.Mutex          // guards the stream's state, and is held while a chunk is written
	to       transport.Sink      // where chunks go, while reading
	reading  bool                // a call has given a sink
	held     []*transport.Buffer // the chunks of an early stream that arrived while no call was reading
	started  bool                // the sender has been cleared to send
	stale    bool                // a call gave up the stream, so chunks are dropped until it restarts
	ended    bool                // the stream-end has arrived, which says that all the chunks were good
	received int                 // bytes
	cleared  int                 // the byte up to which the sender may stream
}

// A rendezvousID names a rendezvous at its receiver.
type rendezvousID struct {
	from int
	id   uint64
}

func (m *message) rendezvousID() rendezvousID { return rendezvousID{m.from.rank, m.id} }

// early reports whether the message is streamed with no clear-to-send, and so is charged to the budget.
func (m *message) early() bool { return m.kind == frameEarly }

// errWithdrawn means that the sender cancelled a message before it was whole.
var errWithdrawn = errors.New("the sender withdrew its message")

func (c *Call) readLoan(m *message, to transport.Sink) error {
	ch := c.ch
	ok, err := m.loan.Read(to)
	if err != nil {
		return err
	}
	if ok {
		ch.send(m.from, &frame{header: header{kind: frameReceived, id: m.id}})
	}
	ch.mu.Lock()
	ch.finishReceivingLocked(m)
	ch.mu.Unlock()
	if !ok {
		return errWithdrawn
	}
	return nil
}

// readStream has the message's chunks written to a sink, and waits for its end.
// An earlier call may have started the stream, and been cancelled.
func (c *Call) readStream(m *message, to transport.Sink) error {
	ch := c.ch
	ch.poller.AddStreams(1)
	defer ch.poller.AddStreams(-1)
	if started := m.attach(to); !m.early() {
		kind := frameClearToSend
		if started {
			kind = frameRestart
		}
		ch.send(m.from, &frame{header: header{kind: kind, id: m.id, size: m.from.limits.Window}})
	}

	ch.mu.Lock()
	m.reader = c
	err := c.awaitLocked(m.from.rank, func() bool { return m.complete || m.withdrawn })
	if m.reader = nil; m.withdrawn {
		err = errWithdrawn
	}
	ch.mu.Unlock()
	if err != nil && !m.detach(!c.collective() && !errors.Is(err, errWithdrawn)) {
		return err
	}
	if !m.early() && !c.collective() {
		ch.send(m.from, &frame{header: header{kind: frameReceived, id: m.id}})
	}
	return nil
}

// attach writes the held chunks to a sink, and has later ones written there too. It reports
// whether an earlier call had started the stream.
func (m *message) attach(to transport.Sink) (started bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	at := 0
	for _, chunk := range m.held {
		to.Put(at, chunk.Bytes)
		at += len(chunk.Bytes)
		chunk.Release()
	}
	started = m.started
	m.to, m.reading, m.held, m.started, m.cleared = to, true, nil, true, m.from.limits.Window
	return started
}

// detach stops writing to the sink of a call that has stopped waiting. It reports whether
// the sink holds the whole message after all.
//
// again says that a later call may want the message. If the message is early, the budget has room for it,
// so the bytes so far are copied out of the sink. Any other is still with its sender, and will restart.
func (m *message) detach(again bool) (whole bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ended {
		return true
	}
	if m.stale = !again || !m.early(); !m.stale {
		for chunk := range slices.Chunk(m.to.Bytes[:m.received], m.from.limits.Chunk) {
			m.held = append(m.held, transport.CopyOf(chunk))
		}
	}
	m.to, m.reading = transport.Sink{}, false
	return false
}

// rendezvous returns the message of an open rendezvous, or nil if no call can want it any more.
func (ch *Channel) rendezvous(from int, id uint64) *message {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	return ch.receiving[rendezvousID{from, id}]
}

// DeliverChunk takes the next bytes of a stream.
func (ch *Channel) DeliverChunk(from int, id uint64, chunk *transport.Buffer) {
	if !ch.onChunk(from, id, chunk.Bytes, chunk) {
		chunk.Release()
	}
}

// onChunk takes the next bytes of a stream. buffer holds data, or is nil if data is the
// link's memory. It reports whether it has kept the buffer.
func (ch *Channel) onChunk(from int, id uint64, data []byte, buffer *transport.Buffer) (kept bool) {
	m := ch.rendezvous(from, id)
	if m == nil {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stale {
		return false
	}
	at, window := m.received, m.from.limits.Window
	m.received += len(data)
	if !m.early() && m.cleared < m.size && m.cleared-m.received <= window/2 {
		m.cleared = m.received + window // in good time, so that the sender never has to pause
		ch.send(m.from, &frame{header: header{kind: frameClearToSend, id: id, size: m.cleared}})
	}
	if m.reading {
		m.to.Put(at, data)
		return false
	}
	if buffer == nil {
		buffer = transport.CopyOf(data)
	}
	m.held = append(m.held, buffer.Trim())
	return true
}

// onRestarted goes back to the first byte, for whichever call is reading by now. After
// a frameSpoiled, the sender also waits for a new clear-to-send.
func (ch *Channel) onRestarted(f *frame) {
	m := ch.rendezvous(f.from.rank, f.id)
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stale, m.received, m.cleared = !m.reading, 0, m.from.limits.Window
	if f.kind == frameSpoiled && m.reading {
		ch.send(m.from, &frame{header: header{kind: frameClearToSend, id: m.id, size: m.cleared}})
	}
}

func (ch *Channel) onStreamEnd(f *frame) {
	m := ch.rendezvous(f.from.rank, f.id)
	if m == nil {
		return
	}
	m.mu.Lock()
	ended := !m.stale
	m.ended = ended
	m.mu.Unlock()
	if ended {
		ch.mu.Lock()
		defer ch.mu.Unlock()
		m.complete = true
		ch.finishReceivingLocked(m)
	}
}

func (ch *Channel) onWithdraw(f *frame) {
	defer ch.send(f.from, &frame{header: header{kind: frameWithdrawn}})
	ch.mu.Lock()
	defer ch.mu.Unlock()
	m := ch.receiving[rendezvousID{f.from.rank, f.id}]
	if m == nil {
		return
	}
	m.withdrawn = true
	ch.finishReceivingLocked(m)
	// A collective's message keeps its place in the queue, or the sender's next one
	// would be taken for it. The key is about to be spent, which empties the queue.
	if !m.collective && m.box.remove(m) {
		ch.discardLocked(m)
		ch.dropBoxIfEmptyLocked(m.box)
	}
}

// finishReceivingLocked forgets a rendezvous about which no more frames matter.
func (ch *Channel) finishReceivingLocked(m *message) {
	delete(ch.receiving, m.rendezvousID())
	m.from.requests -= m.reserved
	m.reserved = 0
	if m.reader != nil {
		m.reader.signalLocked()
	}
}

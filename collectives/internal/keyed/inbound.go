package keyed

import (
	"errors"
	"sync"

	"github.com/millrace-hpc/millrace/collectives/internal/transport"
)

// An inbound is the receiver's side of a rendezvous.
type inbound struct {
	loan transport.Loan // nil if the bytes must be streamed

	// Guarded by ch.mu.
	box       *mailbox // valid while the message is in ch.receiving
	reader    *Call    // the call that waits for the stream to end
	withdrawn bool
	complete  bool

	mu       sync.Mutex     // guards the stream's state, and is held while a chunk is written
	to       transport.Sink // where chunks go; the zero Sink discards them
	started  bool           // the first clear-to-send has gone
	received int            // bytes
	cleared  int            // the byte up to which the sender may stream
}

// A rendezvousID names a rendezvous at its receiver.
type rendezvousID struct {
	from int
	id   uint64
}

func (m *message) rendezvousID() rendezvousID { return rendezvousID{m.from, m.id} }

// errWithdrawn means that the sender cancelled a message before it was whole.
var errWithdrawn = errors.New("the sender withdrew its message")

func (c *Call) readLoan(m *message, to transport.Sink) error {
	ch := c.ch
	ok, err := m.loan.Read(to)
	if err != nil {
		return err
	}
	if ok {
		ch.send(m.from, &frame{header: header{kind: frameLoanRead, id: m.id}})
	}
	ch.mu.Lock()
	delete(ch.receiving, m.rendezvousID())
	ch.mu.Unlock()
	if !ok {
		return errWithdrawn
	}
	return nil
}

// readStream has the message's chunks written to a sink, and waits for the last.
// An earlier call may have started the stream, and been cancelled.
func (c *Call) readStream(m *message, to transport.Sink) error {
	ch := c.ch
	ch.poller.AddStreams(1)
	defer ch.poller.AddStreams(-1)
	if started := m.redirect(to); !started {
		ch.clearToSend(m, 0)
	}

	ch.mu.Lock()
	m.reader = c
	err := c.awaitLocked(m.from, func() bool { return m.complete || m.withdrawn })
	if m.reader = nil; m.withdrawn {
		err = errWithdrawn
	}
	ch.mu.Unlock()
	if err != nil {
		// The caller is about to have its buffer back, but chunks may still come,
		// and the sender may already count the message as delivered. If a later
		// receive could want it, it goes on into memory of its own.
		var keep transport.Sink
		if !c.collective() && !errors.Is(err, errWithdrawn) {
			keep.Bytes = make([]byte, m.size)
		}
		m.redirect(keep)
	}
	return err
}

// redirect moves what has arrived, and all that will, to another sink. It reports
// whether the stream had started, and counts it as started from now on.
func (in *inbound) redirect(to transport.Sink) (started bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if to.Bytes != nil {
		to.Put(0, in.to.Bytes[:in.received])
	}
	started, in.started, in.to = in.started, true, to
	return started
}

// clearToSend lets the sender of m run one window ahead of the given byte.
func (ch *Channel) clearToSend(m *message, received int) {
	cleared := received + ch.links[m.from].Limits().Window
	m.mu.Lock()
	m.cleared = cleared
	m.mu.Unlock()
	ch.send(m.from, &frame{header: header{kind: frameClearToSend, id: m.id, size: cleared}})
}

func (ch *Channel) onChunk(f *frame) {
	ch.mu.Lock()
	m := ch.receiving[rendezvousID{f.from, f.id}]
	ch.mu.Unlock()
	if m == nil {
		return // its key has been spent
	}
	m.mu.Lock()
	if m.to.Bytes != nil {
		m.to.Put(m.received, f.payload)
	}
	m.received += len(f.payload)
	received, cleared := m.received, m.cleared
	m.mu.Unlock()

	switch {
	case received == m.size:
		ch.mu.Lock()
		m.complete = true
		ch.finishReceivingLocked(m)
		ch.mu.Unlock()
	case cleared < m.size && cleared-received <= ch.links[m.from].Limits().Window/2:
		ch.clearToSend(m, received) // early, so that the sender never has to pause
	}
}

func (ch *Channel) onWithdraw(f *frame) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	m := ch.receiving[rendezvousID{f.from, f.id}]
	if m == nil {
		return
	}
	m.withdrawn = true
	ch.finishReceivingLocked(m)
	// A collective's message keeps its place in the queue, or the sender's next one
	// would be taken for it. The key is about to be spent, which empties the queue.
	if !m.collective && m.box.remove(m) {
		ch.dropBoxIfEmptyLocked(m.box)
	}
}

// finishReceivingLocked forgets a rendezvous about which no more frames will come.
func (ch *Channel) finishReceivingLocked(m *message) {
	delete(ch.receiving, m.rendezvousID())
	if m.reader != nil {
		m.reader.signalLocked()
	}
}

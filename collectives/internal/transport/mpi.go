package transport

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/progress"
	"github.com/millrace-hpc/millrace/mpi"
)

// An mpiTransport carries frames to the ranks that share no memory with this one.
// Each frame is one MPI message, on a communicator of the transport's own, and an
// empty message says that its sender will send no more.
//
// The progress engine owns the requests. MPI can't give a buffer back before its
// transfer ends, so it only ever sees copies that the transport owns.
type mpiTransport struct {
	poller   *Poller
	comm     *mpi.Comm
	links    []*mpiLink
	requests progress.Queue
	failed   atomic.Bool // some call of MPI has failed

	// Guarded by poller.polling.
	arriving  map[int][]arrival // by source, in order: a short message may finish before a long one
	finished  int               // the ranks whose last message has come
	finalized bool              // MPI has shut down
}

// An mpiLink reaches one rank through an mpiTransport.
type mpiLink struct {
	transport *mpiTransport
	rank      int

	mu    sync.Mutex // guards ended, and is held while a send is started
	ended bool       // it has sent its last message
}

// A transfer is one MPI message on its way out or in.
type transfer struct {
	transport *mpiTransport
	request   progress.Request
	buffer    *Buffer
	sending   bool
	done      atomic.Bool
}

// An arrival is a message that has been found, and not yet delivered.
type arrival struct {
	buffer   *Buffer
	transfer *transfer // nil if it was received at once
}

func (a arrival) whole() bool { return a.transfer == nil || a.transfer.done.Load() }

// ranksInWorld returns the rank in MPI_COMM_WORLD of each rank of comm.
func ranksInWorld(comm *mpi.Comm) ([]int32, error) {
	if _, err := comm.Group(); err != nil { // a freed communicator has no handle
		return nil, err
	}
	return libmpi.AllInWorld(libmpi.Handle(comm.Handle()), comm.Size())
}

func newMPITransport(p *Poller, comm *mpi.Comm) *mpiTransport {
	return &mpiTransport{poller: p, comm: comm, arriving: map[int][]arrival{}}
}

func (m *mpiTransport) link(rank int) Link {
	l := &mpiLink{transport: m, rank: rank}
	m.links = append(m.links, l)
	return l
}

func (m *mpiTransport) handle() libmpi.Handle { return libmpi.Handle(m.comm.Handle()) }

// Limits leaves room for an envelope, so that a chunk just fills a pooled buffer.
func (*mpiLink) Limits() Limits { return Limits{Eager: 1 << 20, Chunk: 256<<10 - 64, Window: 8 << 20} }

func (*mpiLink) Lend([]byte, bool) Loan { return nil }

// Send drops a frame that follows a failure, since the other rank would take it
// for the one that was lost.
func (l *mpiLink) Send(f Frame) {
	b := f.encode()
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.ended && (f.Fatal || !l.transport.failed.Load()) {
		l.sendLocked(b)
	}
}

// end sends the link's last message.
func (l *mpiLink) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = true
	l.sendLocked(GetBuffer(0))
}

func (l *mpiLink) sendLocked(b *Buffer) {
	l.transport.start(libmpi.Send, l.transport.handle(), b, l.rank)
}

// spareTransfers holds transfers that ended as they started, as most short ones
// do, so that the progress engine never kept hold of them.
var spareTransfers = sync.Pool{New: func() any { return new(transfer) }}

// start starts a transfer, and returns it, or nil if it has ended already.
func (m *mpiTransport) start(verb libmpi.Verb, handle libmpi.Handle, b *Buffer, peer int) *transfer {
	t := spareTransfers.Get().(*transfer)
	t.transport, t.buffer, t.sending = m, b, verb == libmpi.Send
	if !m.requests.Start(&progress.Transfer{Verb: verb, Comm: handle, Buffer: b.Bytes, Peer: peer}, &t.request, t) {
		return t
	}
	*t = transfer{}
	spareTransfers.Put(t)
	return nil
}

// Finish records how the transfer ended. A failure is recorded first, so that
// whoever sees that the transfer is done sees that too.
func (t *transfer) Finish(result progress.Result) {
	if result.Err != nil {
		t.transport.fail(result.Err)
	} else if t.sending {
		t.buffer.Release()
	}
	t.done.Store(true)
}

// fail tells the receiver from a new goroutine, since the receiver will send, and
// the caller may hold a link's lock.
func (m *mpiTransport) fail(err error) {
	if !m.failed.Swap(true) {
		go m.poller.guard(func() { m.poller.receiver.Fail(fmt.Errorf("the data channel's MPI failed: %w", err)) })
	}
}

// busy reports whether MPI has a transfer under way, which polling would advance.
func (m *mpiTransport) busy() bool { return m.requests.Len() > 0 }

// poll reports whether anything moved.
func (m *mpiTransport) poll() bool {
	moved := m.receiveNext()
	moved = m.requests.Poll() || moved
	if len(m.arriving) > 0 {
		m.deliverArrivals()
	}
	return moved
}

// receiveNext starts to receive the next message, and reports whether there was one.
func (m *mpiTransport) receiveNext() bool {
	found, err := libmpi.Probe(m.handle(), libmpi.AnySource, 0, true, 0)
	if err != nil {
		m.finalized = errors.Is(err, libmpi.ErrFinalized)
		m.fail(err)
	}
	if err != nil || !found.Done {
		return false
	}
	a := arrival{buffer: GetBuffer(found.Bytes)}
	a.transfer = m.start(libmpi.Mrecv, found.Pending, a.buffer, found.Source)
	if earlier := m.arriving[found.Source]; a.whole() && earlier == nil {
		m.deliver(found.Source, a.buffer)
	} else {
		m.arriving[found.Source] = append(earlier, a)
	}
	return true
}

// deliverArrivals delivers each source's messages, up to the first that isn't whole.
func (m *mpiTransport) deliverArrivals() {
	for source, queue := range m.arriving {
		for ; len(queue) > 0 && queue[0].whole(); queue = queue[1:] {
			m.deliver(source, queue[0].buffer)
		}
		if m.arriving[source] = queue; len(queue) == 0 {
			delete(m.arriving, source)
		}
	}
}

// deliver passes on a message.
//
// Once MPI has failed it discards it, since it may be half filled, or follow one
// that was lost. Messages are still received, so that their senders can finish,
// but their buffers are not reused, since MPI may not have let go of them.
func (m *mpiTransport) deliver(source int, b *Buffer) {
	switch {
	case len(b.Bytes) == 0:
		m.finished++
	case !m.failed.Load():
		f := Frame{From: source}
		f.decode(b.Bytes)
		m.poller.receiver.Deliver(f)
		b.Release()
	}
}

// endSending sends the last message on every link.
func (m *mpiTransport) endSending() {
	for _, l := range m.links {
		l.end()
	}
}

// drained reports, after endSending, whether nothing more can happen.
func (m *mpiTransport) drained() bool {
	return m.finalized || m.finished == len(m.links) && !m.busy()
}

// close frees the communicator once the transport is drained. After an abort,
// another rank may not have closed yet, and the progress engine then goes on
// receiving until it has.
func (m *mpiTransport) close() error {
	if m.drained() {
		return m.comm.Free()
	}
	progress.Repeat(func() (ended bool) {
		ended = true // unless the poll returns: after a panic it is not tried again
		m.poller.guard(func() {
			m.poll()
			if ended = m.drained(); ended {
				_ = m.comm.Free() // there is nobody left to tell
			}
		})
		return ended
	})
	return nil
}

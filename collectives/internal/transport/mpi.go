package transport

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/progress"
	"github.com/millrace-hpc/millrace/mpi"
)

// An mpiTransport carries frames to the ranks that share no memory with this one,
// on a communicator of its own. The progress engine owns the requests.
//
// MPI can't give a buffer back before its transfer ends. So it only ever writes
// buffers that the transport owns. It does read the chunks of a stream where they
// lie, which does no harm even after their owner has stopped waiting.
type mpiTransport struct {
	poller   *Poller
	comm     *mpi.Comm
	requests progress.Queue
	failed   atomic.Bool // some call of MPI has failed

	mu         sync.Mutex       // guards links, ending and sentChunks
	links      map[int]*mpiLink // to the ranks that this one has sent to
	ending     bool
	sentChunks []uint64    // the streams of chunks that have gone, for the next poll to report
	anySent    atomic.Bool // sentChunks is not empty

	// Guarded by poller.polling.
	arriving  map[int][]arrival // by source, in order: a short message may finish before a long one
	streams   map[int]uint64    // by source: the stream that its chunks now belong to
	ended     termination
	finalized bool // MPI has shut down
}

// A message's tag says what it holds.
const (
	tagFrame  = iota
	tagStream // a frame with nothing but its Stream
	tagChunk  // the bare bytes of a chunk, of the last stream that a frame has named
	// These are empty; see [termination].
	tagLast
	tagLastSeen
	tagSubtreeDrained
	tagAllDrained
)

// ranksInWorld returns the rank in MPI_COMM_WORLD of each rank of comm.
func ranksInWorld(comm *mpi.Comm) ([]int32, error) {
	if _, err := comm.Group(); err != nil { // a freed communicator has no handle
		return nil, err
	}
	return libmpi.AllInWorld(libmpi.Handle(comm.Handle()), comm.Size())
}

func newMPITransport(p *Poller, comm *mpi.Comm) *mpiTransport {
	return &mpiTransport{poller: p, comm: comm, links: map[int]*mpiLink{}, arriving: map[int][]arrival{}, streams: map[int]uint64{}}
}

func (m *mpiTransport) handle() libmpi.Handle { return libmpi.Handle(m.comm.Handle()) }

// A transfer is one MPI message on its way out or in.
type transfer struct {
	transport *mpiTransport
	request   progress.Request
	release   *Buffer // if not nil, it is released once it has been sent
	stream    uint64  // of a chunk that is being sent
	done      atomic.Bool
}

// spareTransfers holds transfers that ended as they started, as most short ones
// do, so that the progress engine never kept hold of them.
var spareTransfers = sync.Pool{New: func() any { return new(transfer) }}

// start starts a transfer, and returns it, or nil if it has ended already.
func (m *mpiTransport) start(what *progress.Transfer, release *Buffer, stream uint64) *transfer {
	t := spareTransfers.Get().(*transfer)
	t.transport, t.release, t.stream = m, release, stream
	if !m.requests.Start(what, &t.request, t) {
		return t
	}
	*t = transfer{}
	spareTransfers.Put(t)
	return nil
}

// send sends a buffer, and then releases it.
func (m *mpiTransport) send(to, tag int, b *Buffer) {
	m.start(&progress.Transfer{Verb: libmpi.Send, Comm: m.handle(), Buffer: b.Bytes, Peer: to, Tag: tag}, b, 0)
}

// Finish records how the transfer ended. A failure is recorded first, so that
// whoever sees that the transfer is done sees that too.
func (t *transfer) Finish(result progress.Result) {
	m := t.transport
	defer t.done.Store(true)
	if result.Err != nil {
		m.fail(result.Err)
		return
	}
	if t.release != nil {
		t.release.Release()
	}
	if t.stream != 0 {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.sentChunks = append(m.sentChunks, t.stream)
		m.anySent.Store(true)
	}
}

// fail tells the receiver from a new goroutine, since the receiver will send, and
// the caller may hold a link's lock.
func (m *mpiTransport) fail(err error) {
	if !m.failed.Swap(true) {
		go m.poller.guard(func() { m.poller.receiver.Fail(fmt.Errorf("the data channel's MPI failed: %w", err)) })
	}
}

// busy reports whether MPI has a transfer under way, which polling would advance.
func (m *mpiTransport) busy() bool { return m.requests.Len() > 0 || m.anySent.Load() }

// poll reports whether anything moved.
func (m *mpiTransport) poll() bool {
	moved := m.receiveNext()
	moved = m.requests.Poll() || moved
	if m.anySent.Load() { // first, since the other rank is waiting to hear
		m.reportSentChunks()
	}
	if len(m.arriving) > 0 {
		m.deliverArrivals()
	}
	return moved
}

func (m *mpiTransport) reportSentChunks() {
	m.mu.Lock()
	streams := m.sentChunks
	m.sentChunks = nil
	m.anySent.Store(false)
	m.mu.Unlock()
	for _, stream := range streams {
		m.poller.receiver.ChunkSent(stream)
	}
}

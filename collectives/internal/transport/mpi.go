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

	mu         sync.Mutex       // guards links, sentChunks and backlogged
	links      map[int]*mpiLink // to the ranks that this one has sent to
	sentChunks []uint64         // the streams of chunks that have gone, for the next poll to report
	anySent    atomic.Bool      // sentChunks is not empty
	backlogged []*mpiLink       // those with a backlog, for the next poll to flush
	backlogs   atomic.Int32     // how many, with those that a poll has taken

	sending atomic.Int32 // messages that MPI has not finished with

	// For closing; see mpiclose.go.
	balance                      atomic.Int64
	sendingEnded, receivingEnded atomic.Bool

	// Guarded by poller.polling.
	mpiReceiver
	finalized bool // MPI has shut down
}

// maxMessage is the most bytes in an MPI message. A chunk of this size is still in
// cache when the receiver copies or combines it.
const maxMessage = 512 << 10

// A message's tag says what it holds.
const (
	tagFrame   = iota
	tagPart    // the start of a frame that is too long for one message
	tagStream  // a frame with nothing but its Stream
	tagChunk   // the bare bytes of a chunk, of the last stream that a frame has named
	tagClosing // a frame that is marked Closing
	tagContents
)

// The rest of the tag numbers the messages of a link, in a circle. Every MPI has 32,768 tags.
const numbers = 32768 / tagContents

func joinTag(content, number int) int        { return number*tagContents + content }
func splitTag(tag int) (content, number int) { return tag % tagContents, tag / tagContents }

// ranksInWorld returns the rank in MPI_COMM_WORLD of each rank of comm.
func ranksInWorld(comm *mpi.Comm) ([]int32, error) {
	if _, err := comm.Group(); err != nil { // a freed communicator has no handle
		return nil, err
	}
	return libmpi.AllInWorld(libmpi.Handle(comm.Handle()), comm.Size())
}

func newMPITransport(p *Poller, comm *mpi.Comm) *mpiTransport {
	m := &mpiTransport{poller: p, comm: comm, links: map[int]*mpiLink{}}
	m.senders = map[int]*sender{}
	return m
}

func (m *mpiTransport) handle() libmpi.Handle { return libmpi.Handle(m.comm.Handle()) }

// A message is what one MPI send carries.
type message struct {
	content int      // the first part of its tag
	link    *mpiLink // that has started it
	vital   bool     // it is sent even after a failure
	data    []byte
	release *Buffer // if not nil, it is released once it has been sent
	stream  uint64  // of a chunk

	// untested is set for chunks and the frames that announce them. A test would let MPI
	// accept the other rank's chunk before it has offered ours. That rank would then be
	// too busy sending to accept ours, and the two would take turns.
	untested bool
}

// A send is a message on its way out.
type send struct {
	message
	transport *mpiTransport
	request   progress.Request
}

// sendPool holds those that ended as they started, as most short ones
// do, so that the progress engine never kept hold of them.
var sendPool = sync.Pool{New: func() any { return new(send) }}

func (m *mpiTransport) send(to, tag int, what message) {
	s := sendPool.Get().(*send)
	s.transport, s.message = m, what
	m.sending.Add(1)
	t := progress.Transfer{Verb: libmpi.Send, Comm: m.handle(), Buffer: what.data, Peer: to, Tag: tag}
	if m.requests.Start(&t, &s.request, s, !what.untested) {
		*s = send{}
		sendPool.Put(s)
	}
}

// Finish records how the send ended.
func (s *send) Finish(result progress.Result, _ progress.Label) progress.Result {
	m := s.transport
	defer m.sending.Add(-1)
	s.link.started.Add(-1)
	if result.Err != nil {
		m.writeOff(&s.message)
		m.fail(result.Err)
		return result
	}
	if s.release != nil {
		s.release.Release()
	}
	if s.stream != 0 {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.sentChunks = append(m.sentChunks, s.stream)
		m.anySent.Store(true)
	}
	return result
}

// fail tells the receiver from a new goroutine, since the receiver will send, and
// the caller may hold a link's lock.
func (m *mpiTransport) fail(err error) {
	if !m.failed.Swap(true) {
		go m.poller.guard(func() { m.poller.receiver.Fail(fmt.Errorf("the data channel's MPI failed: %w", err)) })
	}
}

// busy reports whether a send is under way or waiting, which polling would advance.
func (m *mpiTransport) busy() bool {
	return m.backlogs.Load() > 0 || m.sending.Load() > 0 || m.anySent.Load()
}

// poll reports whether anything moved.
func (m *mpiTransport) poll() bool {
	m.postReceives()
	moved := m.requests.Poll()
	if m.anySent.Load() { // first, since the other rank is waiting to hear
		m.reportSentChunks()
	}
	if m.backlogs.Load() > 0 {
		moved = m.flushBacklogs() || moved
	}
	return m.receiveNext() || moved
}

func (m *mpiTransport) noteBacklog(l *mpiLink) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.backlogged = append(m.backlogged, l)
	m.backlogs.Add(1)
}

func (m *mpiTransport) flushBacklogs() (moved bool) {
	m.mu.Lock()
	links := m.backlogged
	m.backlogged = nil
	m.mu.Unlock()
	for _, l := range links {
		moved = l.flush() || moved
		m.backlogs.Add(-1)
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

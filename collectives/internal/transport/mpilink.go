package transport

import (
	"sync"
	"sync/atomic"
	_ "unsafe" // for go:linkname

	"github.com/millrace-hpc/millrace/collectives/internal/shm"
)

// An mpiLink reaches one rank through an mpiTransport. It is a [Streamer].
type mpiLink struct {
	transport *mpiTransport
	rank      int

	mu     sync.Mutex // guards the rest, and is held while a send is started
	stream uint64     // the last that a frame has named
	number int        // of the next message
	// backlog holds the messages that wait, in order, for MPI to finish with earlier ones.
	backlog []message

	started atomic.Int32 // messages that MPI has not finished with
}

// maxStarted is the most messages of a link that MPI has at a time. To a rank that has stopped, each
// takes kilobytes in MPI, and one of the requests of which MPICH has about 260,000 before it aborts.
const maxStarted = 256

func (m *mpiTransport) link(rank int) Link {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.links[rank] == nil {
		m.links[rank] = &mpiLink{transport: m, rank: rank}
	}
	return m.links[rank]
}

func (*mpiLink) Limits() Limits {
	return Limits{Eager: 64 << 10, Early: 1 << 20, Chunk: maxMessage, Window: 4 << 20}
}

func (*mpiLink) Lend([]byte, bool) Loan { return nil }

// Send drops a frame that follows a failure, since the other rank would take it
// for the one that was lost.
func (l *mpiLink) Send(f Frame) {
	b := f.encode()
	l.mu.Lock()
	defer l.mu.Unlock()
	if f.Closing {
		l.sendLocked(message{content: tagClosing, data: b.Bytes, release: b, vital: true})
		return
	}
	if !l.transport.admit(f.Fatal) {
		return
	}
	if f.Stream != 0 {
		l.stream = f.Stream
	}
	if len(b.Bytes) <= maxMessage {
		l.sendLocked(message{content: tagFrame, data: b.Bytes, release: b, untested: f.Stream != 0, vital: f.Fatal})
		return
	}
	rest := b.Bytes
	for ; len(rest) > maxMessage; rest = rest[maxMessage:] {
		l.sendLocked(message{content: tagPart, data: rest[:maxMessage], vital: f.Fatal})
	}
	l.sendLocked(message{content: tagFrame, data: rest, vital: f.Fatal})
}

func (l *mpiLink) sendLocked(what message) {
	if len(l.backlog) == 0 && l.started.Load() < maxStarted {
		l.startLocked(what)
	} else if l.backlog = append(l.backlog, what); len(l.backlog) == 1 {
		l.transport.noteBacklog(l)
	}
}

func (l *mpiLink) startLocked(what message) {
	tag := joinTag(what.content, l.number)
	l.number = (l.number + 1) % numbers
	what.link = l
	l.started.Add(1)
	l.transport.send(l.rank, tag, what)
}

// flush starts as much of the backlog as MPI has room for, and reports whether that was any.
func (l *mpiLink) flush() (moved bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ; len(l.backlog) > 0 && l.started.Load() < maxStarted; moved = true {
		if what := l.backlog[0]; what.vital || !l.transport.failed.Load() {
			l.startLocked(what)
		} else {
			l.transport.writeOff(&what)
		}
		l.backlog[0], l.backlog = message{}, l.backlog[1:]
	}
	if len(l.backlog) > 0 {
		l.transport.noteBacklog(l)
	} else {
		l.backlog = nil
	}
	return moved
}

func (l *mpiLink) SendChunk(stream uint64, data []byte) {
	m := l.transport
	var copied *Buffer
	if !m.staysMapped(data) {
		copied = CopyOf(data)
		data = copied.Bytes
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !m.admit(false) {
		return
	}
	if l.stream != stream {
		l.stream = stream
		b := (&Frame{Stream: stream}).encode()
		l.sendLocked(message{content: tagStream, data: b.Bytes, release: b, untested: true})
	}
	l.sendLocked(message{content: tagChunk, data: data, release: copied, stream: stream, untested: true})
}

// staysMapped reports whether MPI could still read data after its owner has let go
// of it. A request keeps Go's memory alive, and the region outlasts all requests.
// Anything else, such as a mapped file, may be unmapped once a call is cancelled.
func (m *mpiTransport) staysMapped(data []byte) bool {
	base, _, _ := findObject(shm.Address(data), 0, 0)
	return base != 0 || m.poller.region != nil && m.poller.region.Holds(data)
}

// findObject returns a base of zero unless p points into Go's heap. The runtime
// promises to keep it and its signature: see go.dev/issue/67401.
//
//go:linkname findObject runtime.findObject
func findObject(p, refBase, refOff uintptr) (base, span, index uintptr)

package transport

import (
	"sync"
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
	ended  bool       // it sends no more frames
}

func (m *mpiTransport) link(rank int) Link {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.links[rank] == nil {
		m.links[rank] = &mpiLink{transport: m, rank: rank, ended: m.ending}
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
	if l.ended || !f.Fatal && l.transport.failed.Load() {
		return
	}
	if f.Stream != 0 {
		l.stream = f.Stream
	}
	if len(b.Bytes) <= maxMessage {
		l.sendLocked(tagFrame, message{data: b.Bytes, release: b, untested: f.Stream != 0})
		return
	}
	rest := b.Bytes
	for ; len(rest) > maxMessage; rest = rest[maxMessage:] {
		l.sendLocked(tagPart, message{data: rest[:maxMessage]})
	}
	l.sendLocked(tagFrame, message{data: rest})
}

func (l *mpiLink) sendLocked(content int, what message) {
	l.transport.send(l.rank, joinTag(content, l.number), what)
	l.number = (l.number + 1) % numbers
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
	if l.ended || m.failed.Load() {
		return
	}
	if l.stream != stream {
		l.stream = stream
		b := (&Frame{Stream: stream}).encode()
		l.sendLocked(tagStream, message{data: b.Bytes, release: b, untested: true})
	}
	l.sendLocked(tagChunk, message{data: data, release: copied, stream: stream, untested: true})
}

// staysMapped reports whether MPI could still read data after its owner has let go
// of it. A request keeps Go's memory alive, and the region outlasts all requests.
// Anything else, such as a mapped file, may be unmapped once a call is cancelled.
func (m *mpiTransport) staysMapped(data []byte) bool {
	base, _, _ := findObject(shm.Address(data), 0, 0)
	return base != 0 || Arena{m.poller.region}.Holds(data)
}

// findObject returns a base of zero unless p points into Go's heap. The runtime
// promises to keep it and its signature: see go.dev/issue/67401.
//
//go:linkname findObject runtime.findObject
func findObject(p, refBase, refOff uintptr) (base, span, index uintptr)

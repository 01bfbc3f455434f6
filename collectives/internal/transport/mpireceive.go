package transport

import (
	"errors"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/progress"
)

// An arrival is a message that MPI has matched, and that has not been delivered.
type arrival struct {
	message            libmpi.Handle
	source, tag, bytes int
	buffer             *Buffer   // nil until it is being received
	transfer           *transfer // nil if it was received at once
}

// maxReceiving is how many messages of one source are received at a time. Later
// ones wait in MPI, which leaves a long one with its sender. That bounds the
// transport's buffers, and keeps the same few in cache.
const maxReceiving = 3

func (a *arrival) whole() bool {
	return a.buffer != nil && (a.transfer == nil || a.transfer.done.Load())
}

// receiveNext matches the next message, and reports whether there was one.
func (m *mpiTransport) receiveNext() bool {
	found, err := libmpi.Probe(m.handle(), libmpi.AnySource, libmpi.AnyTag, true, 0)
	if err != nil {
		m.finalized = errors.Is(err, libmpi.ErrFinalized)
		m.fail(err)
	}
	if err != nil || !found.Done {
		return false
	}
	a := arrival{message: found.Pending, source: found.Source, tag: found.Tag, bytes: found.Bytes}
	earlier := m.arriving[a.source]
	if len(earlier) < maxReceiving {
		m.receive(&a)
	}
	if earlier == nil && a.whole() {
		m.deliver(&a)
	} else {
		m.arriving[a.source] = append(earlier, a)
	}
	return true
}

func (m *mpiTransport) receive(a *arrival) {
	a.buffer = GetBuffer(a.bytes)
	a.transfer = m.start(&progress.Transfer{Verb: libmpi.Mrecv, Comm: a.message, Buffer: a.buffer.Bytes, Peer: a.source}, nil, 0)
}

// deliverArrivals delivers each source's messages, up to the first that isn't whole.
func (m *mpiTransport) deliverArrivals() {
	for source, queue := range m.arriving {
		for len(queue) > 0 && queue[0].whole() {
			m.deliver(&queue[0])
			if queue[0], queue = (arrival{}), queue[1:]; len(queue) >= maxReceiving {
				m.receive(&queue[maxReceiving-1])
			}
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
func (m *mpiTransport) deliver(a *arrival) {
	switch {
	case a.tag >= tagLast:
		m.onTermination(a.source, a.tag)
	case m.failed.Load():
	case a.tag == tagChunk:
		m.poller.receiver.DeliverChunk(a.source, m.streams[a.source], a.buffer)
	default:
		f := Frame{From: a.source}
		if f.decode(a.buffer.Bytes); f.Stream != 0 {
			m.streams[a.source] = f.Stream
		}
		if a.tag == tagFrame {
			m.poller.receiver.Deliver(f)
		}
		a.buffer.Release()
	}
}

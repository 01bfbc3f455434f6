package transport

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/progress"
)

// Receives are posted before their messages come, from any source and with any tag.
// MPI can then answer a long message's request at once. If it had to wait for a
// probe, that answer would queue behind this rank's own chunk, and two ranks that
// exchange chunks would take turns.
const (
	// usualReceives is enough for a chunk and the frames around it. Later messages
	// wait in MPI, which leaves a long one with its sender.
	usualReceives = 4
	// A sender that has stopped may hold a receive for ever. So if a message has been
	// seen to wait for stuckTime, and no receive has ended meanwhile, one more is posted.
	// Seeing it once shows nothing: a burst may just have filled the receives, which the next test ends.
	stuckTime = time.Millisecond
)

// An mpiReceiver is the receiving half of an mpiTransport. poller.polling guards it.
type mpiReceiver struct {
	receives []*receive // in the order in which they were posted, and so matched
	open     int        // those that had not ended at the last scan
	unposted []*receive // each with a buffer, and not posted
	senders  map[int]*sender
	scans    int
	quietAt  time.Duration // when a receive last ended, or a probe led to nothing
	crowded  bool          // that probe found a message waiting
	stopped  bool          // no more are posted

	anyEnded  atomic.Bool  // since the last scan
	streaming atomic.Int32 // senders whose chunks are expected
}

// A sender is a rank that this one has heard from.
type sender struct {
	next      int    // the number of the message that is due
	heldIn    int    // the last scan in which a message of its had to wait
	stream    uint64 // that its chunks now belong to
	streaming bool
	parts     []byte // of a long frame
}

// A receive is one MPI receive, until its message is delivered.
type receive struct {
	transport *mpiTransport
	request   progress.Request
	buffer    *Buffer
	result    progress.Result
	done      atomic.Bool
}

// Finish records a failure first, so that whoever sees that the receive is done sees that too.
func (r *receive) Finish(result progress.Result, _ progress.Label) progress.Result {
	m := r.transport
	if r.result = result; result.Err != nil && !errors.Is(result.Err, progress.ErrCancelled) {
		m.balance.Add(-1) // whatever the message was, it will not come again
		m.fail(result.Err)
	}
	r.done.Store(true)
	m.anyEnded.Store(true)
	return result
}

func (m *mpiTransport) postReceive() {
	if m.stopped = m.stopped || progress.Draining(); m.stopped {
		return
	}
	if len(m.unposted) == 0 {
		m.unposted = append(m.unposted, &receive{transport: m, buffer: GetBuffer(maxMessage)})
	}
	r := m.unposted[len(m.unposted)-1]
	m.unposted = slices.Delete(m.unposted, len(m.unposted)-1, len(m.unposted))
	r.buffer.Bytes = r.buffer.Bytes[:maxMessage]
	r.done.Store(false)
	m.receives, m.open = append(m.receives, r), m.open+1
	m.requests.Start(&progress.Transfer{
		Verb: libmpi.Recv, Comm: m.handle(), Buffer: r.buffer.Bytes, Peer: libmpi.AnySource, Tag: libmpi.AnyTag,
	}, &r.request, r, false)
}

// receiveNext delivers what has arrived, and reports whether there was anything.
func (m *mpiTransport) receiveNext() (moved bool) {
	now := time.Since(m.poller.epoch)
	if m.anyEnded.Load() {
		m.anyEnded.Store(false)
		moved, m.quietAt, m.crowded = m.scan(), now, false
	} else if now-m.quietAt > stuckTime {
		waits := m.messageWaits()
		if moved = waits && m.crowded && m.open < numbers-1 && !m.stopped; moved {
			m.postReceive()
		} else {
			m.quietAt, m.crowded = now, waits
		}
	}
	return moved
}

// postReceives replaces those that have ended. That is left to the next poll, so
// that a waiter has its message, and sends its reply, the sooner.
func (m *mpiTransport) postReceives() {
	for range usualReceives - m.open {
		m.postReceive()
	}
}

func (m *mpiTransport) messageWaits() bool {
	found, err := libmpi.Probe(m.handle(), libmpi.AnySource, libmpi.AnyTag, false, 0)
	if err != nil {
		m.finalized = errors.Is(err, libmpi.ErrFinalized)
		m.fail(err)
	}
	return err == nil && found.Done
}

// scan delivers the messages whose turn has come, and reports whether there were any.
//
// A short message may end before a long one that was sent first, and MPI doesn't tell
// whose message a receive is still waiting for. So a message passes such a receive
// only if its number shows that it is the next from its sender.
func (m *mpiTransport) scan() (moved bool) {
	m.scans++
	m.open = 0
	m.receives = slices.DeleteFunc(m.receives, func(r *receive) bool {
		switch {
		case !r.done.Load():
			m.open++
			return false
		case errors.Is(r.result.Err, libmpi.ErrFinalized):
			m.finalized, m.stopped = true, true
			return true
		case r.result.Err != nil:
			return true // its buffer is not reused, since MPI may not have let go of it
		}
		from := m.sender(int(r.result.Source))
		content, number := splitTag(int(r.result.Tag))
		r.buffer.Bytes = r.buffer.Bytes[:r.result.Bytes]
		if m.open > 0 && (number != from.next || from.heldIn == m.scans) {
			from.heldIn, r.buffer = m.scans, r.buffer.Trim()
			return false
		}
		from.next, moved = (number+1)%numbers, true
		if taken := m.deliver(int(r.result.Source), from, content, r.buffer); taken || cap(r.buffer.Bytes) < maxMessage {
			r.buffer = GetBuffer(maxMessage)
		}
		m.unposted = append(m.unposted, r)
		return true
	})
	if keep := max(usualReceives-m.open, 0); len(m.unposted) > keep {
		m.unposted = slices.Delete(m.unposted, keep, len(m.unposted))
	}
	return moved
}

func (m *mpiTransport) sender(rank int) *sender {
	if m.senders[rank] == nil {
		m.senders[rank] = new(sender)
	}
	return m.senders[rank]
}

// deliver passes on a message, and reports whether its buffer went with it.
//
// Once MPI has failed it discards any that is not Closing, since it may follow one that was lost.
// Messages are still received, so that their senders can finish.
func (m *mpiTransport) deliver(rank int, from *sender, content int, b *Buffer) (taken bool) {
	if isCounted(content) {
		m.balance.Add(-1)
	}
	switch {
	case content == tagClosing:
		f := Frame{From: rank}
		f.decode(b.Bytes)
		m.poller.receiver.Deliver(f)
	case m.failed.Load():
	case content == tagChunk:
		m.poller.receiver.DeliverChunk(rank, from.stream, b)
		return true
	case content == tagPart:
		from.parts = append(from.parts, b.Bytes...)
	default:
		f, encoded := Frame{From: rank}, b.Bytes
		if from.parts != nil {
			encoded, from.parts = append(from.parts, encoded...), nil
		}
		if f.decode(encoded); f.Stream != 0 {
			from.stream = f.Stream
		}
		if m.expectChunks(from, f.Stream != 0); content == tagFrame {
			m.poller.receiver.Deliver(f)
		}
	}
	return false
}

func (m *mpiTransport) expectChunks(from *sender, expect bool) {
	switch {
	case expect && !from.streaming:
		m.streaming.Add(1)
	case !expect && from.streaming:
		m.streaming.Add(-1)
	}
	from.streaming = expect
}

// stopReceiving withdraws the receives, which later polls then end.
func (m *mpiTransport) stopReceiving() {
	m.stopped = true
	for _, r := range m.receives {
		r.request.Cancel()
	}
}

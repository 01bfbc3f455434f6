package collectives

import (
	"sync"
	"sync/atomic"

	"github.com/millrace-hpc/millrace/internal/shm"
)

// A neighbour is the link to another process of this host, through shared memory.
type neighbour struct {
	net      *network
	rank     int
	peer     *shm.Peer
	readable bool        // the host's ranks may read each other's private memory
	in       *shm.Reader // guarded by net.polling

	mu      sync.Mutex // guards out, backlog, written and closed
	out     *shm.Writer
	backlog []*buffer // frames that the ring had no room for
	written int       // of backlog[0]
	closed  bool
	behind  atomic.Bool // backlog is not empty
}

func (l *neighbour) limits() limits {
	return limits{eager: 32 << 10, chunk: l.out.Capacity() / 8, window: l.out.Capacity() * 3 / 4}
}

func (l *neighbour) send(f frame) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return
	}
	if len(l.backlog) == 0 {
		prefix := f.prefixSize()
		if record := l.out.Reserve(prefix + len(f.payload)); record != nil {
			copy(record[prefix:], f.payload)
			f.encodePrefix(record)
			l.out.Commit(len(record), true)
			l.peer.Notify()
			return
		}
	}
	l.backlog = append(l.backlog, f.encode())
	if l.flushLocked(); len(l.backlog) > 0 && !l.behind.Swap(true) {
		l.peer.Wake()
		l.net.rouse()
	}
}

// flushLocked reports whether it moved any of the backlog into the ring.
func (l *neighbour) flushLocked() (moved bool) {
	for len(l.backlog) > 0 {
		rest := l.backlog[0].bytes[l.written:]
		record := l.out.Reserve(min(len(rest), l.out.MaxRecord()))
		if record == nil {
			break
		}
		last := copy(record, rest) == len(rest)
		l.out.Commit(len(record), last)
		if l.written, moved = l.written+len(record), true; last {
			l.backlog[0].release()
			l.backlog[0], l.backlog, l.written = nil, l.backlog[1:], 0
		}
	}
	if moved {
		l.peer.Notify()
	}
	return moved
}

// poll reports whether anything moved, in either direction.
func (l *neighbour) poll() bool {
	moved := l.in.Drain(func(message []byte) {
		f := decodeFrame(l.rank, message)
		l.net.ch.deliver(&f)
	})
	if l.behind.Load() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.peer.Closed() {
			l.backlog, l.written = nil, 0
		}
		moved = l.flushLocked() || moved
		l.behind.Store(len(l.backlog) > 0)
	}
	return moved
}

func (l *neighbour) close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed, l.backlog = true, nil
	return l.peer.Close()
}

// maxCached is the largest piece of a collective that is better copied twice,
// through cache, than read once by the kernel, which must pin every page. A send
// is always read once, since its receiver may come long after.
const maxCached = 4 << 20

func (l *neighbour) lend(offer *frame, data []byte) func() bool {
	if len(data) == 0 {
		return nil
	}
	segment := l.net.segment
	slot, ok := segment.Lend(offer.id)
	if !ok {
		return nil
	}
	var staged []byte
	if !segment.Holds(data) && (!l.readable || offer.collective && len(data) <= maxCached) {
		if staged = segment.Stage(data); staged != nil {
			data = staged
		} else if !l.readable {
			segment.Reclaim(slot)
			return nil
		}
	}
	offer.slot, offer.where = slot, shm.Address(data)
	return func() bool {
		revoked := segment.Reclaim(slot)
		if staged != nil {
			segment.Unstage(staged)
		}
		return revoked
	}
}

func (l *neighbour) take(offer *frame, to sink) (bool, error) {
	if !l.peer.Lent(offer.slot, offer.id) {
		return false, nil
	}
	// Memory that was revoked meanwhile may be gone, which is no failure.
	if err := l.read(offer.where, to); err != nil && l.peer.Lent(offer.slot, offer.id) {
		return false, err
	}
	return l.peer.Settle(offer.slot, offer.id), nil
}

func (l *neighbour) read(address uintptr, to sink) error {
	size := len(to.bytes)
	if view := l.peer.View(address, size); view != nil {
		for at := 0; at < size; at += pieceSize {
			to.write(at, view[at:min(at+pieceSize, size)])
		}
		return nil
	}
	if to.combine == nil {
		return l.peer.Read(to.bytes, address)
	}
	scratch := getBuffer(pieceSize)
	defer scratch.release()
	for at := 0; at < size; at += pieceSize {
		piece := scratch.bytes[:min(pieceSize, size-at)]
		if err := l.peer.Read(piece, address+uintptr(at)); err != nil {
			return err
		}
		to.write(at, piece)
	}
	return nil
}

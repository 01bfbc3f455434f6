package transport

import (
	"sync"
	"sync/atomic"

	"github.com/millrace-hpc/millrace/collectives/internal/shm"
)

// A sharedLink reaches another process of this host. It writes frames to a ring
// in that process's region of shared memory, and reads them from one in its own.
type sharedLink struct {
	poller   *Poller
	rank     int
	own      *shm.Region
	peer     *shm.Peer
	readable bool        // the host's ranks may read each other's private memory
	in       *shm.Reader // guarded by poller.polling

	mu         sync.Mutex // guards out, backlog, written and closed
	out        *shm.Writer
	backlog    []*Buffer // frames that the ring had no room for
	written    int       // the bytes of backlog[0] that are in the ring already
	closed     bool
	backlogged atomic.Bool // backlog is not empty
}

func (l *sharedLink) Limits() Limits {
	return Limits{Eager: 32 << 10, Chunk: l.out.Capacity() / 8, Window: l.out.Capacity() * 3 / 4}
}

func (l *sharedLink) Send(f Frame) {
	if f.Loan != nil {
		f.Payload = f.Loan.(*sharedLoan).encode()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return
	}
	if len(l.backlog) == 0 {
		if record := l.out.Reserve(f.encodedSize()); record != nil {
			f.encodeTo(record)
			l.out.Commit(len(record), true)
			if f.Urgent {
				l.peer.Wake()
			} else {
				l.peer.Notify()
			}
			return
		}
	}
	l.backlog = append(l.backlog, f.encode())
	if l.flushLocked(); len(l.backlog) > 0 && !l.backlogged.Swap(true) {
		l.peer.Wake()          // to make room
		l.poller.waiter.Wake() // to fill it
	}
}

// flushLocked moves as much of the backlog as fits into the ring, cutting a long
// frame into several records. It reports whether it moved anything.
func (l *sharedLink) flushLocked() (moved bool) {
	for len(l.backlog) > 0 {
		rest := l.backlog[0].Bytes[l.written:]
		record := l.out.Reserve(min(len(rest), l.out.MaxRecord()))
		if record == nil {
			break
		}
		last := copy(record, rest) == len(rest)
		l.out.Commit(len(record), last)
		if l.written, moved = l.written+len(record), true; last {
			l.backlog[0].Release()
			l.backlog[0], l.backlog, l.written = nil, l.backlog[1:], 0
		}
	}
	if moved {
		l.peer.Notify()
	}
	return moved
}

// poll delivers the frames that have arrived, and sends more of the backlog. It
// reports whether anything moved, in either direction.
func (l *sharedLink) poll() bool {
	moved := l.in.Drain(l.deliver)
	if l.backlogged.Load() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.peer.Closed() {
			l.backlog, l.written = nil, 0
		}
		moved = l.flushLocked() || moved
		l.backlogged.Store(len(l.backlog) > 0)
	}
	return moved
}

func (l *sharedLink) deliver(encoded []byte) {
	f := Frame{From: l.rank}
	if loan := f.decode(encoded); loan {
		f.Loan, f.Payload = l.decodeLoan(f.Payload), nil
	}
	l.poller.receiver.Deliver(f)
}

func (l *sharedLink) close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed, l.backlog = true, nil
	return l.peer.Close()
}

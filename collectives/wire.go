package collectives

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/mpi"
)

// A wire carries frames as MPI messages, to the ranks that share no memory with
// this one. MPI can't cancel a transfer, so it only ever sees buffers of the
// wire's own. An empty message is a rank's last.
type wire struct {
	net     *network
	comm    *mpi.Comm
	remotes []int
	busy    atomic.Bool // some transfer is under way

	mu        sync.Mutex // guards the fields below, and is held in calls of MPI, none of which waits
	requests  []libmpi.Handle
	transfers []*transfer // by the index of their request
	tester    libmpi.Tester
	sealed    bool // nothing more may be sent
	err       error

	// Guarded by net.polling.
	arriving map[int][]*transfer // by source, in order: a short message may finish before a long one
	ended    int                 // remotes whose last message has come
}

type transfer struct {
	*buffer
	sending bool
	peer    int
	pin     runtime.Pinner
	done    bool
}

// A remote is the link to one rank over the wire.
type remote struct {
	*wire
	rank int
}

// limits makes a chunk and its header just fill a pooled buffer.
func (remote) limits() limits { return limits{eager: 1 << 20, chunk: 256<<10 - 64, window: 8 << 20} }

func (l remote) send(f frame) {
	b := f.encode()
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.sealed && (l.err == nil || f.kind == frameAbort) { // no frame may follow a lost one
		l.sendLocked(b, l.rank)
	}
}

func (w *wire) handle() libmpi.Handle { return libmpi.Handle(w.comm.Handle()) }

func (w *wire) sendLocked(b *buffer, to int) {
	w.startLocked(&transfer{buffer: b, sending: true, peer: to}, libmpi.Send, w.handle())
}

func (w *wire) startLocked(t *transfer, verb libmpi.Verb, handle libmpi.Handle) {
	outcome, err := libmpi.Transfer(verb, handle, t.bytes, t.peer, 0, 0)
	switch {
	case err != nil:
		w.failLocked(err)
		t.finish()
	case outcome.Done:
		t.finish()
	default:
		t.pin.Pin(&t.bytes[:1][0])
		w.requests, w.transfers = append(w.requests, outcome.Pending), append(w.transfers, t)
		w.busy.Store(true)
	}
}

func (t *transfer) finish() {
	t.pin.Unpin()
	if t.done = true; t.sending {
		t.release()
	}
}

// failLocked aborts the channel, from a goroutine that holds no lock.
func (w *wire) failLocked(err error) {
	if w.err == nil {
		w.err = fmt.Errorf("the data channel's MPI failed: %w", err)
		go w.net.ch.abort(w.err)
	}
}

// poll reports whether anything moved.
func (w *wire) poll() bool {
	w.mu.Lock()
	moved := w.probeLocked()
	moved = w.testLocked() || moved
	failed := w.err != nil
	w.mu.Unlock()
	if moved {
		w.deliver(failed)
	}
	return moved
}

// probeLocked starts to receive the next message, if there is one.
func (w *wire) probeLocked() bool {
	found, err := libmpi.Probe(w.handle(), libmpi.AnySource, 0, true, 0)
	if err != nil {
		w.failLocked(err)
	}
	if err != nil || !found.Done {
		return false
	}
	t := &transfer{buffer: getBuffer(found.Bytes), peer: found.Source}
	w.arriving[t.peer] = append(w.arriving[t.peer], t)
	w.startLocked(t, libmpi.Mrecv, found.Pending)
	return true
}

func (w *wire) testLocked() bool {
	completions, err := w.tester.Some(w.requests, 0)
	if err != nil {
		w.failLocked(err)
	}
	if len(completions) == 0 {
		return false
	}
	for _, c := range completions {
		if w.requests[c.Index] = 0; c.Err != nil {
			w.failLocked(c.Err)
		}
		w.transfers[c.Index].finish()
	}
	w.requests = slices.DeleteFunc(w.requests, func(h libmpi.Handle) bool { return h == 0 })
	w.transfers = slices.DeleteFunc(w.transfers, func(t *transfer) bool { return t.done })
	w.busy.Store(len(w.transfers) > 0)
	return true
}

// deliver passes on what has arrived. Once MPI has failed it only discards, since
// a frame may be half filled, or follow one that was lost.
func (w *wire) deliver(failed bool) {
	for source, queue := range w.arriving {
		for ; len(queue) > 0 && queue[0].done; queue = queue[1:] {
			if t := queue[0]; len(t.bytes) == 0 {
				w.ended++
			} else if !failed {
				f := decodeFrame(source, t.bytes)
				w.net.ch.deliver(&f)
			}
			queue[0].release()
		}
		if w.arriving[source] = queue; len(queue) == 0 {
			delete(w.arriving, source)
		}
	}
}

// seal sends every remote its last message.
func (w *wire) seal() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sealed = true
	for _, rank := range w.remotes {
		w.sendLocked(getBuffer(0), rank)
	}
}

// drained reports whether a sealed wire has nothing left in MPI.
func (w *wire) drained() bool { return w.ended == len(w.remotes) && !w.busy.Load() }

// close frees the communicator once the wire is drained. If a peer is late for
// that, a goroutine stays to receive its last messages, and to keep alive the
// buffers that MPI may yet touch.
func (w *wire) close() error {
	if w.drained() {
		return w.comm.Free()
	}
	go w.net.ch.guard(func() {
		for !w.drained() {
			if !w.poll() {
				time.Sleep(maxBusyNap)
			}
		}
		_ = w.comm.Free() // there is nobody left to tell
	})
	return nil
}

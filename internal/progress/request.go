package progress

import (
	"cmp"
	"errors"
	"math"
	"runtime"
	"sync"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// A Result is how a request ended. It has no more than four fields and four
// words, so that the compiler keeps it in registers.
type Result struct {
	Source, Tag int32 // of a message that was received
	Bytes       int
	Err         error
}

// ErrCancelled is the error of a receive that was withdrawn.
var ErrCancelled = errors.New("the receive was cancelled")

func resultOf(out *libmpi.Outcome, err error) Result {
	if out.Cancelled && err == nil {
		err = ErrCancelled
	}
	return Result{int32(out.Source), int32(out.Tag), out.Bytes, err}
}

// An Owner is told how its request ended: once, before any waiter wakes, and on whichever goroutine found
// that out. It returns the result that the request is to keep. Finish must not call the Request or its Queue.
type Owner interface{ Finish(Result, Label) Result }

// A Label is what an Owner of many requests knows of one. The engine only keeps it, while the request is live.
type Label struct {
	Call                   string
	Unit, Peer, Tag        int32
	Need                   uint8
	Collective, Persistent bool
}

// A Request is a nonblocking call. Its methods are safe for concurrent use, and the zero Request is done.
//
// It takes 32 bytes, and all else is in its slot. In a stream of short messages, collecting
// larger requests as garbage would cost more than sending them.
type Request struct {
	mu sync.Mutex // guards the slot and the result, and is held for at most one poll
	// slot is nil once MPI has finished with the buffers, unless it is needed to hold the result.
	*slot
	source, tag, bytes int32

	// These are set before the caller of Start has the request, and need no lock.
	begun      bool
	doneAtOnce bool // it ended as it started, as most short sends do
}

// A slot is the state of a request whose buffers MPI may touch. It is reused.
type slot struct {
	use

	handle      libmpi.Handle // zero unless the request is under way
	owner       Owner
	label       Label
	result      Result // once it is done
	shield      shield
	pinner      runtime.Pinner
	cancellable bool              // it is a receive of a message that has not been matched
	sends       bool              // it is a send, whose status has no source or tag
	cancelled   bool              // MPI has been asked to cancel it, or its queue will ask
	queue       *Queue            // if not nil, only that queue may use the handle
	waiters     []chan<- struct{} // each is signalled at the end, unless it holds a signal already

	index int // in live.slots, and guarded by live
}

// A use is the part of a slot that does not change while it is live. So either
// Request.mu or live.mu is enough to read it.
type use struct {
	request    *Request         // nil if it is persistent
	persistent *persistentState // nil for a request that is used once
	buffer     []byte           // of a transfer
	element    libmpi.Element   // of a transfer
	collective *collectiveState // nil for a transfer
	blocking   bool             // a blocking call waits for it, so it needs no sweep
}

// size returns the bytes of the larger buffer.
func (u *use) size() int {
	if c := u.collective; c != nil {
		return max(len(c.Send), len(c.Recv))
	}
	return len(u.buffer)
}

func pin[T byte | int64](p *runtime.Pinner, s []T) {
	if len(s) > 0 {
		p.Pin(&s[0])
	}
}

// holdTransferLocked makes the slot r's, for a transfer that MPI has started. live.mu is held.
func (s *slot) holdTransferLocked(r *Request, t *Transfer, handle libmpi.Handle, owner Owner) {
	r.slot, s.request = s, r
	s.buffer, s.element, s.blocking = t.Buffer, t.Element, t.blocking
	s.cancellable, s.sends = t.Verb == libmpi.Recv, !t.Receives()
	s.handle, s.owner, s.label = handle, owner, t.Label
	pin(&s.pinner, t.Buffer)
}

// adoptTransfer takes charge of a transfer that was started with no slot. It takes sh, and leaves an idle shield in its place.
func (r *Request) adoptTransfer(t *Transfer, handle libmpi.Handle, sh *shield, owner Owner) {
	live.mu.Lock()
	defer live.mu.Unlock()
	s := live.takeLocked()
	s.shield, *sh = *sh, s.shield
	s.holdTransferLocked(r, t, handle, owner)
}

// adoptCollective is adoptTransfer for a collective.
func (r *Request) adoptCollective(c *collectiveState, handle libmpi.Handle, sh *shield, owner Owner, label Label) {
	live.mu.Lock()
	defer live.mu.Unlock()
	s := live.takeLocked()
	s.shield, *sh = *sh, s.shield
	r.slot, s.request = s, r
	s.collective, s.cancellable, s.sends = c, false, false
	s.handle, s.owner, s.label = handle, owner, label
	pin(&s.pinner, c.Send)
	pin(&s.pinner, c.Recv)
	pin(&s.pinner, c.SendShares)
	pin(&s.pinner, c.RecvShares)
}

func (r *Request) underWayLocked() bool { return r.slot != nil && r.handle != 0 }

// completeLocked records that MPI has finished with the current handle. If the request is in a batch, that releases its slot.
func (r *Request) completeLocked(out *libmpi.Outcome, err error, in *batch) {
	out.Bytes = r.element.InMemory(out.Bytes)
	err = r.shield.checkLength(out, err)
	written := received(out, err)
	if c := r.collective; c != nil {
		if c.err = cmp.Or(c.err, err); len(c.later) > 0 {
			r.handle, c.later = c.later[0], c.later[1:]
			return
		}
		written, err = c.written(c.err), c.err
	}
	result := resultOf(out, err)
	if r.shield.end(written); r.persistent != nil {
		r.persistent.ended(out.Pending)
		r.finishLocked(result)
		return
	}
	// The owner may free the buffer as soon as it is told.
	owner, label, waiters := r.owner, r.label, r.waiters
	if s := r.retireLocked(); in != nil {
		in.retire(s)
	} else {
		live.release(s)
	}
	r.keep(finish(owner, result, label))
	signal(waiters)
}

// retireLocked lets go of the buffers, and returns the slot for the caller to release.
func (r *Request) retireLocked() *slot {
	s := r.slot
	s.pinner.Unpin()
	s.owner, s.waiters, s.queue, s.cancelled, s.result.Err, r.slot = nil, nil, nil, false, nil, nil
	return s
}

// abandonLocked fails a request that MPI can no longer be asked about. MPI may
// yet touch its buffers, so it stays among the live requests, and they stay pinned.
func (r *Request) abandonLocked(err error) { r.finishLocked(Result{Err: err}) }

// finishLocked ends a request that keeps its slot.
func (r *Request) finishLocked(result Result) {
	r.handle, r.result = 0, finish(r.owner, result, r.label)
	signal(r.waiters)
	r.waiters = nil
	if r.persistent != nil {
		r.persistent.started = nil
	}
}

func finish(owner Owner, result Result, label Label) Result {
	if owner == nil {
		return result
	}
	return owner.Finish(result, label)
}

// keep stores the result of a request that has no slot. One that doesn't fit gets a slot of its own, which is never live.
func (r *Request) keep(result Result) {
	r.slot, r.source, r.tag, r.bytes = nil, result.Source, result.Tag, int32(result.Bytes)
	if result.Err != nil || result.Bytes > math.MaxInt32 {
		r.slot = &slot{result: result}
	}
}

// End is for a request that needs no call to MPI, or that is refused. r must be zero.
func (r *Request) End(result Result, owner Owner, label Label) {
	r.begun, r.doneAtOnce = true, true
	r.keep(finish(owner, result, label))
}

// Begun reports whether r has been started, ended, or made persistent.
func (r *Request) Begun() bool { return r.begun }

// Result returns how a request that is done has ended.
func (r *Request) Result() Result {
	if !r.doneAtOnce {
		r.mu.Lock()
		defer r.mu.Unlock()
	}
	if r.slot != nil {
		return r.result
	}
	return Result{Source: r.source, Tag: r.tag, Bytes: int(r.bytes)}
}

// Owner returns the owner and the label of a request that is under way, and otherwise nil.
func (r *Request) Owner() (Owner, Label) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.underWayLocked() {
		return nil, Label{}
	}
	return r.owner, r.label
}

func signal(waiters []chan<- struct{}) {
	for _, waiter := range waiters {
		select {
		case waiter <- struct{}{}:
		default:
		}
	}
}

// poll tests the request, unless a queue has it. If patient, it goes on
// testing for as long as pollTimeFor allows a message of its size.
func (r *Request) poll(patient bool) (done, queued bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.underWayLocked() {
		if r.queue != nil {
			return false, true
		}
		switch out, err := libmpi.Test(r.handle, patienceFor(r.size(), patient)); {
		case err == libmpi.ErrFinalized: //nolint:errorlint // it is never wrapped
			r.abandonLocked(err)
		case out.Done:
			r.completeLocked(&out, err, nil)
		default:
			return false, false
		}
	}
	return true, false
}

// Test reports whether the request is done.
func (r *Request) Test() bool {
	done, queued := r.poll(false)
	if !done && queued {
		runtime.Gosched() // a caller that loops must not starve the background
	}
	return done
}

// Done is Test for one of many requests, and never yields.
func (r *Request) Done() bool {
	done, _ := r.poll(false)
	return done
}

// Queued reports whether the request has been left to the background or another Queue.
func (r *Request) Queued() bool { return r.currentQueue() != nil }

func (r *Request) currentQueue() *Queue {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.slot == nil {
		return nil
	}
	return r.queue
}

// Cancel asks MPI to withdraw a receive. That then ends promptly, either with [ErrCancelled]
// or with its message. MPI can withdraw no other kind of request.
func (r *Request) Cancel() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.underWayLocked() || !r.cancellable || r.cancelled {
		return
	}
	if r.cancelled = true; r.queue == nil {
		r.cancelLocked()
	} else {
		r.queue.cancel(r)
	}
}

func (r *Request) cancelLocked() {
	if r.handle != 0 {
		_ = libmpi.Cancel(r.handle) // if MPI refuses, the receive goes on, as it may anyway
	}
}

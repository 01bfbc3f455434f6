package progress

import (
	"cmp"
	"runtime"
	"sync"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// A Result is how a request ended.
type Result struct {
	Source, Tag, Bytes int // of a message that was received
	Cancelled          bool
	Err                error
}

// An Owner is told how its request ended: once, before any waiter wakes, and on
// whichever goroutine found that out. Finish must not call the Request or its Queue.
type Owner interface{ Finish(Result) }

// A Request is a nonblocking call. Its methods are safe for concurrent use. It
// is meant to be a field of its Owner, and the zero Request is done.
type Request struct {
	mu sync.Mutex // guards the fields below, and is held for at most one slice of polling

	handle      libmpi.Handle // zero once done
	owner       Owner
	buffer      []byte           // of a transfer
	collective  *collectiveState // nil for a transfer
	persistent  *persistentState // nil for a request that is used once
	loan        loan
	pin         *runtime.Pinner
	cancellable bool
	cancelled   bool              // MPI has been asked, or will be by the queue
	awaited     bool              // it is a blocking call's, and so is never dropped; fixed
	queue       *Queue            // if not nil, it alone may use the handle
	waiters     []chan<- struct{} // each gets a signal, if it has room, at the end

	size  int // of the larger buffer, in bytes; fixed while the request is live
	index int // in live.requests, and guarded by live
}

// pinners are reused because a new one sets a finalizer, which takes longer than a small message.
var pinners = sync.Pool{New: func() any { return new(runtime.Pinner) }}

func pin[T byte | int64](p *runtime.Pinner, s []T) {
	if len(s) > 0 {
		p.Pin(&s[0])
	}
}

// adoptTransfer takes charge of a transfer that MPI has started.
func (r *Request) adoptTransfer(t *Transfer, handle libmpi.Handle, l loan, owner Owner) {
	r.handle, r.owner, r.loan, r.buffer, r.size = handle, owner, l, t.Buffer, len(t.Buffer)
	r.cancellable, r.cancelled, r.queue = t.Verb == libmpi.Recv, false, nil
	r.pin = pinners.Get().(*runtime.Pinner)
	pin(r.pin, t.Buffer)
	live.add(r)
}

// adoptCollective takes charge of a collective that MPI has started.
func (r *Request) adoptCollective(c *collectiveState, handle libmpi.Handle, l loan, owner Owner) {
	r.handle, r.owner, r.loan, r.collective, r.size = handle, owner, l, c, max(len(c.Send), len(c.Recv))
	r.pin = pinners.Get().(*runtime.Pinner)
	pin(r.pin, c.Send)
	pin(r.pin, c.Recv)
	pin(r.pin, c.SendShares)
	pin(r.pin, c.RecvShares)
	live.add(r)
}

// completeLocked records that MPI has finished with the current handle.
func (r *Request) completeLocked(out *libmpi.Outcome, err error) {
	err = r.loan.checkLength(out, err)
	written := received(out, err)
	if c := r.collective; c != nil {
		if c.err = cmp.Or(c.err, err); len(c.later) > 0 {
			r.handle, c.later = c.later[0], c.later[1:]
			return
		}
		written, err = c.written(c.err), c.err
	}
	if r.loan.end(written); r.persistent != nil {
		r.persistent.ended(out.Pending)
	} else {
		r.retireLocked()
	}
	r.finishLocked(Result{out.Source, out.Tag, out.Bytes, out.Cancelled, err})
}

// retireLocked lets go of the buffers.
func (r *Request) retireLocked() {
	live.remove(r)
	r.pin.Unpin()
	pinners.Put(r.pin)
	r.buffer, r.collective, r.pin = nil, nil, nil
}

// abandonLocked fails a request that MPI can no longer be asked about. MPI may
// yet touch its buffers, so it stays among the live requests, and they stay pinned.
func (r *Request) abandonLocked(err error) { r.finishLocked(Result{Err: err}) }

func (r *Request) finishLocked(result Result) {
	if r.owner != nil {
		r.owner.Finish(result)
	}
	for _, waiter := range r.waiters {
		select {
		case waiter <- struct{}{}:
		default:
		}
	}
	r.handle, r.owner, r.waiters = 0, nil, nil
}

// poll tests the request, unless a queue does. If patient, it polls for one slice.
func (r *Request) poll(patient bool) (done, queued bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.handle != 0 && r.queue == nil {
		switch out, err := libmpi.Test(r.handle, patienceFor(r.size, patient)); {
		case err == libmpi.ErrFinalized: //nolint:errorlint // it is never wrapped
			r.abandonLocked(err)
		case out.Done:
			r.completeLocked(&out, err)
		default:
			return false, false
		}
	}
	return r.handle == 0, r.queue != nil
}

// Test reports whether the request is done.
func (r *Request) Test() bool {
	done, queued := r.poll(false)
	if !done && queued {
		runtime.Gosched() // a caller that loops must not starve the poller
	}
	return done
}

// Done is Test for one of many requests, and never yields.
func (r *Request) Done() bool {
	done, _ := r.poll(false)
	return done
}

// Queued reports whether the request has been left to the poller or another Queue.
func (r *Request) Queued() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.queue != nil
}

// Cancel asks MPI to withdraw a receive, which then ends promptly, Cancelled or
// with its message. MPI can withdraw nothing else.
func (r *Request) Cancel() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.handle == 0 || !r.cancellable || r.cancelled {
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

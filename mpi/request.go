package mpi

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// A Request is a nonblocking call under way. Its methods are safe for concurrent use.
//
// It owns the call's buffers until Wait or Test finds it done: don't write to
// them before then, or read those that receive. A request that is dropped keeps
// them alive, so MPI never touches memory that Go has reused.
//
// A call that fails to start returns a nil *Request, whose Wait and Test give an [ErrArg].
type Request struct {
	mu sync.Mutex // guards all below, and is held for at most one bounded poll

	transfer                      // for a collective, only its call, comm and fence
	collective *libmpi.Collective // nil for a transfer
	pin        *runtime.Pinner
	size       int // of the larger buffer, in bytes; read without mu
	place      int // in live.requests, and guarded by live

	handle    libmpi.Handle
	later     []libmpi.Handle // the remaining pieces of a long reduction
	cancelled bool
	watched   bool              // the poller has it, and alone may use the handle
	waiters   []chan<- struct{} // each gets a signal, if it has room, when done is set

	done   bool
	status Status
	err    error
}

// live holds every request that is not done.
var live struct {
	sync.Mutex
	requests []*Request
}

// pinners are reused because a new one sets a finalizer, which takes longer than a small message.
var pinners = sync.Pool{New: func() any { return new(runtime.Pinner) }}

// track takes charge of a request that MPI has started, and of a hold on its communicator.
func track(r *Request) *Request {
	r.pin = pinners.Get().(*runtime.Pinner)
	pin(r.pin, r.bytes)
	r.size = len(r.bytes)
	if c := r.collective; c != nil {
		r.size = max(len(c.Send), len(c.Recv))
		pin(r.pin, c.Send)
		pin(r.pin, c.Recv)
		pin(r.pin, c.SendLayout)
		pin(r.pin, c.RecvLayout)
	}
	live.Lock()
	defer live.Unlock()
	r.place = len(live.requests)
	live.requests = append(live.requests, r)
	return r
}

func pin[T any](p *runtime.Pinner, s []T) {
	if len(s) > 0 {
		p.Pin(&s[0])
	}
}

func untrack(r *Request) {
	r.pin.Unpin()
	pinners.Put(r.pin)
	live.Lock()
	defer live.Unlock()
	last := len(live.requests) - 1
	live.requests[r.place] = live.requests[last]
	live.requests[r.place].place = r.place
	live.requests[last] = nil
	live.requests = live.requests[:last]
}

// completeLocked records the end of the current handle.
func (r *Request) completeLocked(out *libmpi.Outcome, err error) {
	if r.collective == nil {
		r.err = r.explain(out, err)
		r.status = r.transfer.status(out, r.err)
	} else {
		if r.comm.turn.spoiled.Load() {
			err = ErrConcurrent
		}
		r.err = cmp.Or(r.err, during(r.call, err))
		if len(r.later) > 0 {
			r.handle, r.later = r.later[0], r.later[1:]
			return
		}
	}
	untrack(r)
	r.fence.Lower()
	r.comm.release()
	r.done, r.bytes, r.collective = true, nil, nil
	for _, waiter := range r.waiters {
		select {
		case waiter <- struct{}{}:
		default:
		}
	}
	r.waiters = nil
}

// poll tests the request, unless the poller does. With patience, it polls for one slice.
func (r *Request) poll(patient bool) (done, watched bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for !r.done && !r.watched {
		var patience time.Duration
		if patient {
			patience = sliceFor(r.size)
		}
		out, err := libmpi.Test(r.handle, patience)
		if !out.Done {
			break
		}
		r.completeLocked(&out, err)
	}
	return r.done, r.watched
}

func (r *Request) isNull() bool { return r == nil || r.call == "" }

func errNullRequest(call string) error {
	return refuse(call, ErrArg, "the request is nil, as it is when its call has failed to start")
}

// Test reports whether the request is done, and if so returns what Wait would.
func (r *Request) Test() (status Status, done bool, err error) {
	if r.isNull() {
		return Status{}, true, errNullRequest("Test")
	}
	done, watched := r.poll(false)
	if done {
		return r.status, true, r.err
	}
	if watched {
		runtime.Gosched() // a caller that loops must not starve the poller
	}
	return Status{}, false, nil
}

// Wait waits until the request is done, and returns its result, as often as it
// is asked. Only a receive has a Status.
//
// If ctx ends first, Wait returns its error. The request then goes on, and still owns its buffers.
func (r *Request) Wait(ctx context.Context) (Status, error) {
	if r.isNull() {
		return Status{}, errNullRequest("Wait")
	}
	if ctx == nil {
		return Status{}, errNilContext("Wait")
	}
	if !r.wait(ctx) {
		return Status{}, during(r.call, ctx.Err())
	}
	return r.status, r.err
}

// Cancel asks MPI to withdraw a receive. Wait then returns promptly, with
// either [ErrCancelled] or the message. MPI cannot withdraw a send or a
// collective, and for those Cancel does nothing.
func (r *Request) Cancel() {
	if r.isNull() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.watched {
		poller.do(func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.cancelLocked()
		})
	} else {
		r.cancelLocked()
	}
}

func (r *Request) cancelLocked() {
	if !r.done && !r.cancelled && r.verb == libmpi.Recv {
		r.cancelled = true
		_ = libmpi.Cancel(r.handle) // if MPI refuses, the receive goes on, as it may anyway
	}
}

// drainFor bounds the wait at shutdown for sends and collectives that no peer may ever match.
const drainFor = 250 * time.Millisecond

var draining atomic.Bool

// drain ends the requests that the program left behind, on which Finalize can crash.
func drain() {
	draining.Store(true)
	live.Lock()
	left := slices.Clone(live.requests)
	live.Unlock()
	for _, r := range left {
		r.Cancel()
	}
	ctx, cancel := context.WithTimeout(context.Background(), drainFor)
	defer cancel()
	for _, r := range left {
		r.wait(ctx)
	}
}

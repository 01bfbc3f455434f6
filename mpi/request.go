package mpi

import (
	"context"

	"github.com/millrace-hpc/millrace/internal/progress"
	"github.com/millrace-hpc/millrace/mpi/internal/checker"
)

// A Request is a nonblocking call under way. Its methods are safe for concurrent use.
//
// It owns the call's buffers until Wait or Test finds it done: don't write to
// them before then, or read those that receive. A request that is dropped keeps
// them alive, so MPI never touches memory that Go has reused.
//
// A persistent request, from [SendInit] or [RecvInit], counts as done whenever it is not under way.
//
// A call that fails to start returns a nil *Request, whose Wait and Test give an [ErrArg].
type Request struct {
	pending progress.Request
	call    string
	comm    *Comm // held until the request is done, or if persistent until it is freed
	// unit is the size of an element that is received, and zero for any other call.
	unit int32
	// These are for the checker. The tag of a collective is its number on the communicator.
	peer, tag int32
	need      checker.Need // of a collective

	collective, persistent bool
	// doneAtOnce says that it ended as it started, as most short sends do. Then pending need not be asked.
	doneAtOnce bool

	// These are set as pending ends.
	status Status
	err    error
}

// A requestOwner is a Request as the progress engine sees it, which keeps Finish out of the API.
type requestOwner Request

func (r *requestOwner) Finish(result progress.Result) {
	switch {
	case !r.collective:
		r.status, r.err = statusOf(r.call, int(r.unit), result)
	case r.comm.turn.spoiled.Load():
		r.err = during(r.call, ErrConcurrent)
	default:
		r.err = during(r.call, result.Err)
	}
	if !r.persistent {
		r.comm.release()
	}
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
	if !r.pending.Test() {
		return Status{}, false, nil
	}
	return r.status, true, r.err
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
	if !r.doneAtOnce && !r.wait(ctx) {
		return Status{}, during(r.call, ctx.Err())
	}
	return r.status, r.err
}

// wait reports whether the request was done before ctx ended.
func (r *Request) wait(ctx context.Context) bool {
	return r.pending.Wait(ctx, func() (woken func()) { return r.comm.session.checker.Park(ctx, r.target()) })
}

func (r *Request) target() checker.Target {
	if r.collective {
		return checker.Target{Log: r.comm.log, Need: r.need, Number: uint32(r.tag), Started: r.call}
	}
	t := r.comm.targetOf(r.unit != 0, int(r.peer), int(r.tag))
	t.Started = r.call
	return t
}

// Cancel asks MPI to withdraw a receive. Wait then returns promptly, with
// either [ErrCancelled] or the message. MPI cannot withdraw a send or a
// collective, and for those Cancel does nothing.
func (r *Request) Cancel() {
	if !r.isNull() {
		r.pending.Cancel()
	}
}

// await waits without limit for a request that has just been started, or has failed to start.
func await(r *Request, err error) error {
	if err == nil {
		_, err = r.Wait(context.Background())
	}
	return err
}

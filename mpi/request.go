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
type Request struct{ pending progress.Request }

// A requestOwner is a Comm as the progress engine sees it, which keeps Finish out of the API. A request
// holds its Comm until it is done, or if persistent until it is freed.
//
// In a request's label, Unit is the size of an element that is received, and zero for any other call. Peer, Tag and Need are
// for the checker. The Tag of a collective is its number on the communicator.
type requestOwner Comm

// Finish returns the result as the user sees it, in which Bytes counts elements.
func (o *requestOwner) Finish(result progress.Result, label progress.Label) progress.Result {
	var status Status
	var err error
	switch {
	case !label.Collective:
		status, err = statusOf(label.Call, int(label.Unit), result)
	case o.turn.spoiled.Load():
		err = during(label.Call, ErrConcurrent)
	default:
		err = during(label.Call, result.Err)
	}
	if !label.Persistent {
		(*Comm)(o).release()
	}
	return progress.Result{Source: int32(status.Source), Tag: int32(status.Tag), Bytes: status.Count, Err: err}
}

// result is for a request that is done.
func (r *Request) result() (Status, error) {
	kept := r.pending.Result()
	return Status{int(kept.Source), int(kept.Tag), kept.Bytes}, kept.Err
}

func (r *Request) isNull() bool { return r == nil || !r.pending.Begun() }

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
	status, err = r.result()
	return status, true, err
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
	if err := r.wait(ctx); err != nil {
		return Status{}, err
	}
	return r.result()
}

// wait returns an error if ctx ends before the request is done.
func (r *Request) wait(ctx context.Context) error {
	if r.pending.Wait(ctx, func() (woken func()) { return running.Load().checker.Park(ctx, targetOf(&r.pending)) }) {
		return nil
	}
	if owner, label := r.pending.Owner(); owner != nil {
		return during(label.Call, ctx.Err())
	}
	return nil // it has ended just now
}

// targetOf describes a request to the checker. The target has no Log if the request is done, or is not this package's.
func targetOf(r *progress.Request) checker.Target {
	owner, label := r.Owner()
	c, ours := owner.(*requestOwner)
	switch {
	case !ours:
		return checker.Target{}
	case label.Collective:
		return checker.Target{Log: c.log, Need: checker.Need(label.Need), Number: uint32(label.Tag), Started: label.Call}
	}
	t := (*Comm)(c).targetOf(label.Unit != 0, int(label.Peer), int(label.Tag))
	t.Started = label.Call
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

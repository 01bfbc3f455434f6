package mpi

import (
	"errors"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/progress"
)

// SendInit returns a persistent request: a [Send] of buf that [Request.Start] can
// start again and again, each time more quickly than [Isend]. Between one end and
// the next start buf is the caller's. The request lasts until [Request.Free].
// One that is dropped is freed once it is done, and the garbage collector has found it.
func SendInit[T any](c *Comm, buf []T, dest, tag int) (*Request, error) {
	return persist(viewTransfer("SendInit", libmpi.Send, c, bufferOf(buf), View{}, dest, tag))
}

// RecvInit is like [SendInit], for a [Recv].
func RecvInit[T any](c *Comm, buf []T, source, tag int) (*Request, error) {
	return persist(viewTransfer("RecvInit", libmpi.Recv, c, bufferOf(buf), View{}, source, tag))
}

// SendInitView is [SendInit] for the elements that a view picks.
func SendInitView[T any](c *Comm, buf []T, v View, dest, tag int) (*Request, error) {
	return persist(viewTransfer("SendInitView", libmpi.Send, c, bufferOf(buf), v, dest, tag))
}

// RecvInitView is [RecvInit] for the elements that a view picks.
func RecvInitView[T any](c *Comm, buf []T, v View, source, tag int) (*Request, error) {
	return persist(viewTransfer("RecvInitView", libmpi.Recv, c, bufferOf(buf), v, source, tag))
}

func persist(t transfer) (*Request, error) {
	var prepared progress.Transfer
	if err := t.prepare(&prepared); err != nil {
		return nil, err
	}
	t.label(&prepared.Label)
	prepared.Label.Persistent = true
	r, owner := new(Request), (*requestOwner)(t.comm)
	if t.peer == ProcNull {
		r.pending.InitEmpty(owner.Finish(fromProcNull, prepared.Label), owner, t.comm.release)
	} else if err := prepared.Init(&r.pending, owner, t.comm.release); err != nil {
		t.comm.release()
		return nil, during(t.call, err)
	}
	return r, nil
}

// Start starts a persistent request that is not under way. Any goroutine may call
// it, once all those that waited for the last start have returned.
func (r *Request) Start() error {
	if r.isNull() {
		return errNullRequest("Start")
	}
	return startAll("Start", r)
}

// StartAll starts the persistent requests that are not nil, which is quicker than
// starting each. If one cannot start, those before it are under way.
func StartAll(requests ...*Request) error { return startAll("StartAll", requests...) }

func startAll(call string, requests ...*Request) error {
	var starter progress.Starter
	for _, r := range requests {
		if r.isNull() {
			continue
		}
		owner, err := starter.Add(&r.pending)
		if err != nil {
			return errOfState(call, err)
		}
		owner.(*requestOwner).log.Use()
	}
	return errOfState(call, starter.Flush())
}

// Free releases a persistent request that is not under way, and with it the
// buffer. Other requests need no freeing.
func (r *Request) Free() error {
	if r.isNull() {
		return nil
	}
	return errOfState("Free", r.pending.Free())
}

func errOfState(call string, err error) error {
	if errors.Is(err, progress.ErrActive) || errors.Is(err, progress.ErrNotPersistent) {
		return refuse(call, ErrRequest, "%v", err)
	}
	return during(call, err)
}

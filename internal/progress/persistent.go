package progress

import (
	"errors"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// The reasons why a request cannot be started or freed.
var (
	ErrNotPersistent = errors.New("the request is not persistent, or was freed")
	ErrActive        = errors.New("the request is still under way")
)

// persistentState is the part of a Request that only a persistent one needs. Such
// a request is live, and its buffer pinned, from Init until Free.
type persistentState struct {
	Transfer
	owner Owner
	// handle is MPI's persistent request. Without one, each start is an ordinary
	// transfer: so it is where MPI must see a copy, would miss a truncation, or has freed the request after an error.
	handle libmpi.Handle
	guard  libmpi.RecvGuard // of handle, and paused between receives
}

// Init makes the zero Request r a persistent one for a Send or a Recv. It is
// done until it is started, and the owner is told each time that it ends.
func (t *Transfer) Init(r *Request, owner Owner) error {
	if err := live.makeRoom(); err != nil {
		return err
	}
	if !live.beginStart() {
		return libmpi.ErrFinalized
	}
	defer live.endStart()
	p := &persistentState{Transfer: *t, owner: owner}
	if plain := libmpi.MustStage(t.Buffer) || t.Receives() && libmpi.NeedsPlainReceives(); !plain {
		init := *t
		if init.Verb = libmpi.SendInit; t.Receives() {
			init.Verb = libmpi.RecvInit
		}
		var l loan
		var out libmpi.Outcome
		if err := init.post(&l, &out, libmpi.NoTest); err != nil {
			return err
		}
		p.handle, p.guard = out.Pending, l.guard
		p.guard.Pause()
	}
	r.adoptPersistent(p)
	return nil
}

func (r *Request) adoptPersistent(p *persistentState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.adoptTransfer(&p.Transfer, 0, loan{}, nil, false)
	r.persistent = p
}

// InitEmpty is Init for a request that moves nothing, and so is done even once it has been started.
func (r *Request) InitEmpty() { r.adoptPersistent(new(persistentState)) }

// ended follows each transfer, given the handle as MPI has left it.
func (p *persistentState) ended(handle libmpi.Handle) {
	if p.guard.Pause(); handle != p.handle {
		p.handle = 0
	}
}

// StartAll starts up to [libmpi.Batch] persistent requests in order, with one
// call to MPI. It stops at the first that cannot start.
func StartAll(requests []*Request) (err error) {
	var b batch
	for _, r := range requests {
		if !r.mu.TryLock() { // it is being polled, or is in the batch already
			if err = b.start(); err != nil {
				break
			}
			r.mu.Lock()
		}
		if err = r.rearmLocked(); err == nil && r.persistent.handle != 0 {
			b.add(r)
			continue
		}
		if err == nil {
			if err = b.start(); err == nil {
				r.startPlainLocked()
			}
		}
		if r.mu.Unlock(); err != nil {
			break
		}
	}
	if startErr := b.start(); startErr != nil {
		return startErr
	}
	return err
}

func (r *Request) checkIdleLocked() error {
	switch {
	case r.slot == nil || r.persistent == nil:
		return ErrNotPersistent
	case r.handle != 0:
		return ErrActive
	}
	return nil
}

func (r *Request) rearmLocked() error {
	if Draining() { // otherwise Drain has yet to take the lock, and will find the request under way
		return libmpi.ErrFinalized
	}
	err := r.checkIdleLocked()
	if err == nil {
		r.owner, r.cancelled, r.queue = r.persistent.owner, false, nil
	}
	return err
}

func (r *Request) startPlainLocked() {
	if r.owner == nil {
		return // it is empty
	}
	var out libmpi.Outcome
	if err := r.persistent.post(&r.loan, &out, libmpi.NoTest); out.Done {
		r.finishLocked(Result{Err: err})
	} else {
		r.handle = out.Pending
	}
}

// start starts the requests in the batch, and empties it.
func (b *batch) start() error {
	if b.n == 0 {
		return nil
	}
	var handles [libmpi.Batch]libmpi.Handle
	for i, r := range b.requests[:b.n] {
		handles[i] = r.persistent.handle
		r.persistent.guard.Resume(len(r.buffer))
	}
	err := libmpi.StartAll(handles[:b.n])
	for i, r := range b.requests[:b.n] {
		if r.persistent.handle, r.handle = handles[i], handles[i]; err != nil {
			r.finishLocked(Result{Err: err})
		}
	}
	b.unlock()
	return err
}

// Free ends a persistent request that is not under way.
func (r *Request) Free() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.checkIdleLocked(); err != nil {
		return err
	}
	if r.persistent.handle != 0 {
		err = libmpi.FreeRequest(r.persistent.handle)
	}
	r.persistent.guard.Release()
	r.persistent = nil
	r.retireLocked()
	return err
}

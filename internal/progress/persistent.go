package progress

import (
	"cmp"
	"errors"
	"runtime"
	"weak"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// The reasons why a request cannot be started or freed.
var (
	ErrNotPersistent = errors.New("the request is not persistent, or was freed")
	ErrActive        = errors.New("the request is still under way")
)

// persistentState is the part of a Request that only a persistent one needs. Such
// a request is live, and its buffer pinned, from Init until Free.
//
// Nothing here refers to the Request while that is not under way, except weakly, and
// so each start brings the owner. A request that is dropped is then freed as garbage.
type persistentState struct {
	Transfer
	empty   bool // it moves nothing
	request weak.Pointer[Request]
	cleanup runtime.Cleanup
	// handle is MPI's persistent request. Without one, each start is an ordinary
	// transfer: so it is where MPI must see a copy, would miss a truncation, or has freed the request after an error.
	handle libmpi.Handle
	guard  libmpi.RecvGuard // of handle, and paused between receives
}

// Init makes the zero Request r a persistent one for a Send or a Recv. It is done until it
// is started. If the program drops it, it is freed, and dropped is called, which must not refer to r.
func (t *Transfer) Init(r *Request, dropped func()) error {
	if err := live.makeRoom(); err != nil {
		return err
	}
	if !libmpi.BeginStart() {
		return libmpi.ErrFinalized
	}
	defer libmpi.EndStart()
	p := &persistentState{Transfer: *t}
	if plain := libmpi.MustStage(t.Buffer) || t.Receives() && libmpi.NeedsPlainReceives() ||
		!t.Receives() && libmpi.NeedsPlainSends(t.Comm, t.Peer); !plain {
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
	r.adoptPersistent(p, dropped)
	return nil
}

// InitEmpty is Init for a request that moves nothing, and so is done even once it has been started.
func (r *Request) InitEmpty(dropped func()) {
	r.adoptPersistent(&persistentState{empty: true}, dropped)
}

func (r *Request) adoptPersistent(p *persistentState, dropped func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.adoptTransfer(&p.Transfer, 0, loan{}, nil, false)
	p.request = weak.Make(r)
	p.cleanup = runtime.AddCleanup(r, func(s *slot) {
		if Draining() { // MPI may have been left with the buffer
			return
		}
		heir := Request{slot: s}
		_ = heir.Free() // nobody is left to tell
		dropped()
	}, r.slot)
	live.mu.Lock()
	r.request, r.persistent = nil, p
	live.mu.Unlock()
}

// ended follows each transfer, given the handle as MPI has left it.
func (p *persistentState) ended(handle libmpi.Handle) {
	if p.guard.Pause(); handle != p.handle {
		p.handle = 0
	}
}

// A Starter starts persistent requests in order, many with one call to MPI. The zero Starter is ready.
type Starter struct{ waiting batch }

// Add starts a request by the next Flush, and tells the owner when it ends.
// After an error, those that were added before have been flushed.
func (s *Starter) Add(r *Request, owner Owner) error {
	if s.waiting.n == libmpi.Batch || !r.mu.TryLock() { // it is being polled, or is waiting already
		if err := s.Flush(); err != nil {
			return err
		}
		r.mu.Lock()
	}
	err := r.checkIdleLocked()
	if err == nil && Draining() { // otherwise Drain has yet to take the lock, and will find it under way
		err = libmpi.ErrFinalized
	}
	if err == nil && r.persistent.handle != 0 {
		r.rearmLocked(owner)
		s.waiting.add(r)
		return nil
	}
	defer r.mu.Unlock()
	if err = cmp.Or(s.Flush(), err); err == nil && !r.persistent.empty {
		r.rearmLocked(owner)
		r.startPlainLocked()
	}
	return err
}

// Flush must follow the last Add.
func (s *Starter) Flush() error { return s.waiting.start() }

func (r *Request) checkIdleLocked() error {
	switch {
	case r.slot != nil && r.persistent != nil && r.handle == 0:
		return nil
	case Draining(): // which frees them all
		return libmpi.ErrFinalized
	case r.slot == nil || r.persistent == nil:
		return ErrNotPersistent
	}
	return ErrActive
}

func (r *Request) rearmLocked(owner Owner) { r.owner, r.cancelled, r.queue = owner, false, nil }

func (r *Request) startPlainLocked() {
	if !libmpi.BeginStart() {
		r.finishLocked(Result{Err: libmpi.ErrFinalized})
		return
	}
	defer libmpi.EndStart()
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
	r.persistent.cleanup.Stop()
	r.retireLocked()
	return err
}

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
// A request that the program drops must become garbage, so that its cleanup can free it. So between
// transfers the engine refers to the Request only weakly.
type persistentState struct {
	Transfer
	empty   bool // it moves nothing
	request weak.Pointer[Request]
	started *Request // the same, while it is under way
	cleanup runtime.Cleanup
	freed   func()
	// handle is MPI's persistent request. If it is zero, each start is an ordinary transfer instead.
	// That is so if a workaround needs one, or if MPI has freed the request after an error.
	handle libmpi.Handle
	guard  libmpi.RecvGuard // protects handle's buffer, and is clear between receives
}

// Init makes r, which must be zero, a persistent request for a Send or a Recv. It counts as done
// until it is started. If the program drops r, the garbage collector frees it. Either way of freeing
// it calls freed. Neither that function nor the owner may refer to r, or r would never be garbage.
func (t *Transfer) Init(r *Request, owner Owner, freed func()) error {
	if err := live.makeRoom(); err != nil {
		return err
	}
	if !libmpi.BeginStart() {
		return libmpi.ErrFinalized
	}
	defer libmpi.EndStart()
	p := &persistentState{Transfer: *t, freed: freed}
	if plain := libmpi.MustStage(t.Buffer) || t.Receives() && libmpi.NeedsPlainReceives() ||
		!t.Receives() && libmpi.NeedsPlainSends(t.Comm, t.Peer); !plain {
		init := *t
		if init.Verb = libmpi.SendInit; t.Receives() {
			init.Verb = libmpi.RecvInit
		}
		var sh shield
		var out libmpi.Outcome
		if err := init.post(&sh, &out, libmpi.NoTest); err != nil {
			sh.discard(0)
			return err
		}
		p.handle, p.guard = out.Pending, sh.guard
		p.guard.Clear()
	}
	r.adoptPersistent(p, owner, Result{})
	return nil
}

// InitEmpty is Init for a request that moves nothing, and so has its result even once it has been started.
func (r *Request) InitEmpty(result Result, owner Owner, freed func()) {
	r.adoptPersistent(&persistentState{empty: true, freed: freed}, owner, result)
}

func (r *Request) adoptPersistent(p *persistentState, owner Owner, result Result) {
	r.begun = true
	r.mu.Lock()
	defer r.mu.Unlock()
	var idle shield
	r.adoptTransfer(&p.Transfer, 0, &idle, owner)
	r.result = result
	idle.discard(0)
	p.request = weak.Make(r)
	p.cleanup = runtime.AddCleanup(r, func(s *slot) {
		if Draining() { // MPI may still be using the buffer, if shutdown abandoned the request
			return
		}
		standIn := Request{slot: s}
		_ = standIn.Free() // nobody is left to tell
	}, r.slot)
	live.mu.Lock()
	r.request, r.persistent = nil, p
	live.mu.Unlock()
}

// ended is called after each transfer, with the handle as MPI has left it. If that has changed, MPI has freed the request.
func (p *persistentState) ended(handle libmpi.Handle) {
	if p.guard.Clear(); handle != p.handle {
		p.handle = 0
	}
}

// A Starter starts persistent requests in order, many with one call to MPI. The zero Starter is ready.
type Starter struct{ waiting batch }

// Add has a request started, at the latest by the next Flush, and returns its owner.
// If Add returns an error, it has flushed the requests that were added before.
func (s *Starter) Add(r *Request) (Owner, error) {
	if s.waiting.n == libmpi.Batch || !r.mu.TryLock() { // r is being polled, or is in this batch already
		if err := s.Flush(); err != nil {
			return nil, err
		}
		r.mu.Lock()
	}
	err := r.checkIdleLocked()
	if err == nil && Draining() { // a Drain that begins later needs r.mu, and so will find r under way
		err = libmpi.ErrFinalized
	}
	if err == nil && r.persistent.handle != 0 {
		r.rearmLocked()
		s.waiting.add(r)
		return r.owner, nil
	}
	defer r.mu.Unlock()
	if err = cmp.Or(s.Flush(), err); err != nil {
		return nil, err
	}
	if !r.persistent.empty {
		r.rearmLocked()
		r.startPlainLocked()
	}
	return r.owner, nil
}

// Flush starts the requests that are waiting. It must follow the last Add.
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

func (r *Request) rearmLocked() { r.cancelled, r.queue, r.persistent.started = false, nil, r }

func (r *Request) startPlainLocked() {
	if !libmpi.BeginStart() {
		r.finishLocked(Result{Err: libmpi.ErrFinalized})
		return
	}
	defer libmpi.EndStart()
	var out libmpi.Outcome
	if err := r.persistent.post(&r.shield, &out, libmpi.NoTest); out.Done {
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
		if guard := &r.persistent.guard; *guard != 0 {
			_ = guard.Set(r.buffer) // it has its place in the table
		}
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
	freed, result := r.persistent.freed, r.result
	live.release(r.retireLocked())
	r.keep(result)
	freed()
	return err
}

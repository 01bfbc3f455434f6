package progress

import (
	"context"
	"sync"
	"time"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// A Transfer is one send or receive. Its peer and tag are as MPI takes them, wildcards included.
type Transfer struct {
	Verb libmpi.Verb
	// Comm is the communicator or, for Mrecv, the matched message.
	Comm      libmpi.Handle
	Buffer    []byte
	Element   libmpi.Element
	Layout    *libmpi.Layout // nil unless the transfer leaves gaps in Buffer
	Peer, Tag int
	Label     Label
	blocking  bool // it is being Run
}

// Receives reports whether MPI writes the buffer.
func (t *Transfer) Receives() bool {
	return t.Verb == libmpi.Recv || t.Verb == libmpi.Mrecv || t.Verb == libmpi.RecvInit
}

func (t *Transfer) hasGaps() bool { return t.Layout != nil || t.Element.Padding > 0 }

func (t *Transfer) needsLongerBuffer() bool {
	switch {
	case t.Verb != libmpi.Recv:
		return false
	case t.hasGaps():
		return libmpi.NeedsPlainReceives()
	}
	return libmpi.MissesTruncation() && libmpi.NeedsSpareRoom(t.Comm, len(t.Buffer), t.Peer, t.Tag)
}

// post starts the transfer and polls it. The caller must keep [Drain] waiting, as [libmpi.BeginStart]
// does. If out is then Done, post has ended the shield. Otherwise the caller must keep it.
func (t *Transfer) post(sh *shield, out *libmpi.Outcome, patience time.Duration) (err error) {
	// Most transfers need only a RecvGuard. They skip the general path, which would slow a small message.
	if t.hasGaps() || libmpi.MustStage(t.Buffer) || libmpi.MissesTruncation() {
		err = t.postShielded(sh, out, patience)
	} else {
		if t.Receives() {
			err = sh.guard.Set(t.Buffer)
		}
		if out.Done = err != nil; !out.Done {
			err = out.Transfer(t.Verb, t.Comm, t.Buffer, t.Element, t.Peer, t.Tag, patience)
		}
	}
	if out.Done {
		out.Bytes = t.Element.InMemory(out.Bytes)
		err = sh.checkLength(out, err)
		sh.end(received(out, err))
	}
	return err
}

// postShielded is the part of post for a buffer that may need a copy or a datatype.
func (t *Transfer) postShielded(sh *shield, out *libmpi.Outcome, patience time.Duration) (err error) {
	b := libmpi.Buffer{Bytes: t.Buffer, Element: t.Element, Layout: t.Layout}
	switch {
	case !t.Receives():
		err = sh.prepareRead(&b)
	case t.needsLongerBuffer():
		err = sh.prepareLonger(&b, max(t.Element.Bytes, 1))
	default:
		err = sh.prepareWrite(&b, false)
	}
	if b.Layout != nil && err == nil {
		b.Element.Bytes = len(b.Bytes) // one element is the whole buffer
		b.Element.Type, err = b.Layout.Datatype()
	}
	if out.Done = err != nil; out.Done {
		return err
	}
	defer b.Layout.Release(b.Element.Type)
	return out.Transfer(t.Verb, t.Comm, b.Bytes, b.Element, t.Peer, t.Tag, patience)
}

// received returns how much of a receive's buffer holds the message. Of one that failed, nothing does.
func received(out *libmpi.Outcome, err error) int {
	if err != nil || out.Cancelled {
		return 0
	}
	return out.Bytes
}

// Start starts the transfer in r, which must be zero, and tells the owner when it ends. That may
// be before Start returns. A transfer that MPI refuses ends at once, with the error.
func (t *Transfer) Start(r *Request, owner Owner) (done bool) {
	// Most small sends are done at once, and then need no pinning. Larger calls are
	// not tested, since MPI would use the test to copy large messages that have arrived.
	patience := libmpi.NoTest
	if t.Verb == libmpi.Mrecv || t.Verb == libmpi.Send && len(t.Buffer) <= libmpi.SmallBytes {
		patience = 0
	}
	// A matched message must be received, whatever else is pending.
	if err := live.makeRoom(); err != nil && t.Verb != libmpi.Mrecv {
		r.End(Result{Err: err}, owner, t.Label)
		return true
	}
	r.begun = true
	if done = t.start(r, owner, patience); done {
		r.doneAtOnce = true
	}
	return done
}

// shortBytes is a size that MPI starts to move, or copies whole, in about a microsecond.
const shortBytes = 4 << 10

// start takes one lock for a short message, and holds it while it calls MPI. That keeps out Drain, and
// bounds the threads that are in MPI. It would hold up other goroutines for too long if the message were long.
func (t *Transfer) start(r *Request, owner Owner, patience time.Duration) (done bool) {
	var out libmpi.Outcome
	var err error
	live.mu.Lock()
	s := live.takeLocked()
	if len(t.Buffer) <= shortBytes && !Draining() {
		err = t.post(&s.shield, &out, patience)
	} else {
		err = t.postUnlocked(s, &out, patience)
	}
	if !out.Done {
		s.holdTransferLocked(r, t, out.Pending, owner)
		live.mu.Unlock()
		return false
	}
	live.releaseLocked(s)
	live.mu.Unlock()
	r.keep(finish(owner, resultOf(&out, err), t.Label))
	return true
}

// postUnlocked is post with live.mu released meanwhile.
func (t *Transfer) postUnlocked(s *slot, out *libmpi.Outcome, patience time.Duration) error {
	live.mu.Unlock()
	err := libmpi.ErrFinalized
	if out.Done = !libmpi.BeginStart(); !out.Done {
		defer libmpi.EndStart()
		err = t.post(&s.shield, out, patience)
	}
	live.mu.Lock()
	return err
}

// SendSmall is a blocking send that is quicker than Run, but may decline; see [libmpi.SendSmall].
func SendSmall(comm libmpi.Handle, buffer []byte, dest, tag int) (sent bool, err error) {
	if len(buffer) > libmpi.SmallBytes || libmpi.MustStage(buffer) {
		return false, nil
	}
	return libmpi.SendSmall(comm, buffer, dest, tag)
}

// Run is the blocking form. If ctx ends first, a receive is withdrawn if MPI can,
// with [ErrCancelled]. Most calls end within the first poll, with nothing allocated or pinned.
func (t *Transfer) Run(ctx context.Context, parking Parking) Result {
	t.blocking = true
	if Draining() || !waiter.takeTurn() {
		r := blockingCalls.Get().(*Request)
		t.start(r, nil, 0)
		return r.await(ctx, parking)
	}
	// Drain waits for the turn, so nothing else need be locked.
	waiter.pacer.step(len(t.Buffer))
	var out libmpi.Outcome
	err := libmpi.ErrFinalized
	if out.Done = Draining(); !out.Done {
		err = t.post(&spinnersShield, &out, pollTimeFor(len(t.Buffer)))
	}
	if out.Done {
		waiter.endTurn()
		return resultOf(&out, err)
	}
	r := blockingCalls.Get().(*Request)
	r.adoptTransfer(t, out.Pending, &spinnersShield, nil)
	waiter.endTurn()
	return r.await(ctx, parking)
}

// spinnersShield belongs to the goroutine that has the waiter's turn.
var spinnersShield shield

// blockingCalls holds the requests of Run for reuse. One that the background or Drain has
// seen is not put back, since they may still refer to it.
var blockingCalls = sync.Pool{New: func() any { return new(Request) }}

// await is the rest of a Run whose first poll did not end it.
func (r *Request) await(ctx context.Context, parking Parking) Result {
	alone := r.spin(ctx)
	if !alone && !r.park(ctx, parking) {
		r.Cancel()
		r.Wait(context.Background(), parking)
	}
	result := r.Result()
	if alone && !Draining() {
		blockingCalls.Put(r)
	}
	return result
}

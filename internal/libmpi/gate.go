package libmpi

// #include "shim.h"
import "C"

import (
	"sync/atomic"
	"time"
)

// A gate admits calls that wait for no peer, a few at a time. Such a call may
// still queue for a lock inside MPI; Go then starts another thread, which would
// queue too, and so on for as many goroutines as there are.
type gate struct {
	wanted atomic.Int32 // goroutines inside, or queued on turn
	turn   chan struct{}
	closed atomic.Bool
}

const gateWidth = 4

var (
	// Calls that make a request pass through starts, which shutdown closes first.
	// From there they may go on through calls, as all others do, but never the reverse.
	starts, calls = gate{turn: make(chan struct{})}, gate{turn: make(chan struct{})}

	// These calls may wait for peers, so bounding them could deadlock. They end when calls is closed.
	blocking atomic.Int32
	sending  atomic.Bool // a goroutine is in SendSmall
)

// enter reports whether MPI may be called. If so, leave must follow.
func (g *gate) enter() bool {
	if g.closed.Load() { // uncounted, or a crowd that keeps trying would hold up shutdown
		return false
	}
	if g.wanted.Add(1) > gateWidth {
		<-g.turn
	}
	if g.closed.Load() {
		g.leave()
		return false
	}
	return true
}

func (g *gate) leave() {
	if g.wanted.Add(-1) >= gateWidth {
		g.turn <- struct{}{}
	}
}

// BeginStart reports whether [Outcome.Transfer] and [Collective.Start] may be called. If so,
// EndStart must follow, once the request is done or lies where shutdown can find it. A caller that
// shutdown waits for in some other way need only ask StartsStopped.
func BeginStart() bool { return starts.enter() }

// EndStart follows BeginStart.
func EndStart() { starts.leave() }

// StopStarts refuses new requests, and returns when every BeginStart has had its EndStart.
func StopStarts() {
	for starts.closed.Store(true); starts.wanted.Load() > 0; {
		time.Sleep(time.Millisecond)
	}
}

// StartsStopped reports whether StopStarts has been called.
func StartsStopped() bool { return starts.closed.Load() }

// nonblockingCall makes a call that waits for no peer.
func nonblockingCall(call func() C.int) error {
	if !calls.enter() {
		return ErrFinalized
	}
	defer calls.leave()
	return check(call())
}

// blockingCall makes a call that may wait for peers.
func blockingCall(call func() C.int) error {
	if !enterBlocking() {
		return ErrFinalized
	}
	defer blocking.Add(-1)
	return check(call())
}

// enterBlocking reports whether such a call may be made. If so, it has counted it in blocking.
func enterBlocking() bool {
	if calls.closed.Load() { // as in enter
		return false
	}
	if blocking.Add(1); calls.closed.Load() {
		blocking.Add(-1)
		return false
	}
	return true
}

// WhileRunning calls f, which uses memory that is MPI's, and keeps Close from succeeding meanwhile.
func WhileRunning(f func()) error {
	return blockingCall(func() C.int {
		f()
		return 0
	})
}

// Close refuses all further calls but Finalize and Abort, and reports whether those under way
// have returned. It gives up after patience on any that may wait for a peer. The others are only slow.
func Close(patience time.Duration) bool {
	const slowest = time.Minute
	StopStarts()
	calls.closed.Store(true)
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		waitsForPeer := blocking.Load() > 0 || sending.Load()
		if !waitsForPeer && calls.wanted.Load() == 0 {
			return true
		}
		if waited := time.Since(start); waitsForPeer && waited > patience || waited > slowest {
			return false
		}
	}
}

package libmpi

// #include "shim.h"
import "C"

import (
	"sync/atomic"
	"time"
)

// gateWidth bounds the threads in calls that wait for no peer. Such a call may
// still queue for a lock inside MPI; Go then starts another thread, which would
// queue too, and so on for as many goroutines as there are.
const gateWidth = 6

var gate = struct {
	wanted   atomic.Int32 // goroutines inside, or queued on turn
	turn     chan struct{}
	blocking atomic.Int32 // calls that wait for peers, which bounding could deadlock
	sending  atomic.Bool  // a goroutine is in SendSmall
	closed   atomic.Bool
}{turn: make(chan struct{})}

// enter reports whether MPI may be called. If so, leave must follow.
func enter() bool {
	if gate.closed.Load() { // uncounted, or a crowd that keeps trying would hold up Close
		return false
	}
	if gate.wanted.Add(1) > gateWidth {
		<-gate.turn
	}
	if gate.closed.Load() {
		leave()
		return false
	}
	return true
}

func leave() {
	if gate.wanted.Add(-1) >= gateWidth {
		gate.turn <- struct{}{}
	}
}

// nonblockingCall makes a call that waits for no peer.
func nonblockingCall(call func() C.int) error {
	if !enter() {
		return ErrFinalized
	}
	defer leave()
	return check(call())
}

// blockingCall makes a call that may wait for peers.
func blockingCall(call func() C.int) error {
	if gate.closed.Load() { // as in enter
		return ErrFinalized
	}
	gate.blocking.Add(1)
	defer gate.blocking.Add(-1)
	if gate.closed.Load() {
		return ErrFinalized
	}
	return check(call())
}

// WhileRunning calls f, which uses memory that is MPI's, and keeps Close from succeeding meanwhile.
func WhileRunning(f func()) error {
	return blockingCall(func() C.int {
		f()
		return 0
	})
}

// Close refuses all further calls but Finalize and Abort, and reports whether
// those under way returned within patience.
func Close(patience time.Duration) bool {
	gate.closed.Store(true)
	for start := time.Now(); gate.wanted.Load() > 0 || gate.blocking.Load() > 0 || gate.sending.Load(); time.Sleep(time.Millisecond) {
		if time.Since(start) > patience {
			return false
		}
	}
	return true
}

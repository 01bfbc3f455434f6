package checker

import (
	"context"
	"sync"
	"time"

	"github.com/millrace-hpc/millrace/mpi/internal/stacks"
)

// Any is the peer or the tag of a receive that takes any.
const Any = -1

// A Need is what a wait needs of other ranks.
type Need uint8

// The needs.
const (
	Message   Need = iota // that the peer sends
	Receiver              // that the peer receives
	Reply                 // that the peer does something outside MPI
	Everyone              // that all ranks join a collective
	Someone               // that they join one which may end without them all
	AllClosed             // that all ranks wait for the same
)

// A Target is one thing that a goroutine waits for.
type Target struct {
	Log       *Log // nil if the checker does not know the communicator
	Need      Need
	Peer, Tag int    // of a transfer; the peer is a rank of the communicator
	Number    uint32 // of a collective: its Log's Started once it had begun
	Started   string // the nonblocking call, if there was one
}

// A waiter is a goroutine that waits for any of its targets.
type waiter struct {
	stack   stacks.Stack
	targets []Target
	closing bool
	// timed says that it has a deadline, and cancellable that the program could cancel it.
	timed, cancellable bool

	// The checker's mutex guards these.
	seen bool
	age  age
}

// waitSet holds the goroutines that have waited for long enough to be parked.
type waitSet struct {
	sync.Mutex
	all     map[*waiter]bool
	changed bool
}

func (s *waitSet) set(w *waiter, waiting bool) {
	s.Lock()
	defer s.Unlock()
	if s.changed = true; waiting {
		s.all[w] = true
	} else {
		delete(s.all, w)
	}
}

// Park notes that the caller waits for ctx or any of the targets, until it calls woken. The Checker may be nil.
func (c *Checker) Park(ctx context.Context, targets ...Target) (woken func()) {
	if c == nil || targets[0].Log == nil {
		return func() {}
	}
	w := &waiter{targets: targets, closing: targets[0].Need == AllClosed, cancellable: ctx.Done() != nil && ctx.Done() != c.Done}
	_, w.timed = ctx.Deadline()
	stacks.Capture(&w.stack)
	c.waits.set(w, true)
	return func() { c.waits.set(w, false) }
}

// waiters returns the parked goroutines, and those that are in a collective.
func (c *Checker) waiters() (all []*waiter) {
	c.waits.Lock()
	for w := range c.waits.all {
		all = append(all, w)
	}
	c.waits.Unlock()
	for _, l := range c.logs {
		if w := l.collectiveWaiter(); w != nil {
			all = append(all, w)
		}
	}
	for _, w := range all {
		if !w.seen {
			w.seen = true
			w.age.restart(c.clock)
		}
	}
	return all
}

// collectiveWaiter returns the goroutine that is in a blocking collective, which waits in C and so can't say so itself.
func (l *Log) collectiveWaiter() *waiter {
	l.mu.Lock()
	defer l.mu.Unlock()
	if started := l.Started(); l.comm == nil || started == l.open.First || !l.comm.InCollective() {
		l.waiter = nil
	} else if l.waiter == nil || l.waiter.targets[0].Number != uint32(started) {
		n := l.open.at(int(started - 1 - l.open.First))
		l.waiter = &waiter{stack: n.stack, closing: n.Closing, targets: []Target{{Log: l, Need: n.call.Need(), Number: uint32(started)}}}
	}
	return l.waiter
}

// Need returns what a wait for the call needs.
func (c *Call) Need() Need {
	if c.Partial {
		return Someone
	}
	return Everyone
}

// An age is how long something has lasted. It asks for a survey after patience, and each time that it has doubled.
type age struct{ since, askAt time.Duration }

const patience = 3 * time.Second

func (a *age) restart(clock time.Duration) { *a = age{clock, patience} }

func (a *age) isDue(clock time.Duration) bool {
	due := clock-a.since >= a.askAt
	if due {
		a.askAt *= 2
	}
	return due
}

// forgetAges follows a stop, during which the other ranks may have done anything.
func (c *Checker) forgetAges() {
	c.calm.restart(c.clock)
	for _, w := range c.waiters() {
		w.age.restart(c.clock)
	}
}

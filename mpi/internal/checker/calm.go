package checker

import (
	"slices"
	"strings"
	"time"

	"github.com/millrace-hpc/millrace/mpi/internal/stacks"
)

// How a rank knows that it is doing nothing but wait.

// calm is the time for which a rank has waited or has been finished, with no other work under way.
type calm struct {
	age
	deadlocked bool // it has asked for a survey at DeadlockTime

	goroutines       []stacks.Goroutine
	lookedAt, lookAt time.Duration // when those were listed, and the earliest time to do so again
}

func (q *calm) restart(clock time.Duration) {
	q.age.restart(clock)
	q.deadlocked = false
}

// watch keeps the calm up to date, and asks for a survey if one is due.
func (c *Checker) watch() {
	waiters := c.waiters()
	if c.wasActive() || len(waiters) == 0 && !c.returned {
		c.calm.restart(c.clock)
	} else if c.clock-c.calm.since >= time.Second && c.clock-c.calm.lookedAt >= time.Second && c.look(waiters).busy {
		c.calm.restart(c.clock)
	}

	due := c.calm.isDue(c.clock) || c.found != nil && !c.decided.Load()
	if c.DeadlockTime > patience && c.clock-c.calm.since >= c.DeadlockTime && !c.calm.deadlocked {
		due, c.calm.deadlocked = true, true
	}
	for _, w := range waiters {
		due = !w.timed && w.age.isDue(c.clock) || due
	}
	for _, l := range c.logs {
		l.mu.Lock()
		due = due || l.ledger.calls != l.ledger.surveyed
		l.mu.Unlock()
	}
	if due {
		c.ask(check)
	}
}

// wasActive reports whether any call has begun, or any wait has begun or ended, since it was last asked.
func (c *Checker) wasActive() (active bool) {
	c.waits.Lock()
	active, c.waits.changed = c.waits.changed, false
	c.waits.Unlock()
	for _, l := range c.logs {
		started := l.Started()
		active = l.used.Swap(false) || started != l.ticked || active
		l.ticked = started
	}
	return active
}

// A pose sums up a rank's goroutines.
type pose struct {
	main stacks.Goroutine // the zero value once it has returned
	// mainWaits says that main is one of the waiters.
	mainWaits bool
	// busy says that some goroutine is at work, or that main will go on by itself.
	busy bool
	// unsure says that main waits for a channel, which a timer may serve, while other goroutines are in MPI.
	unsure bool
	// dormant says that some goroutine outside MPI may yet wake.
	dormant bool
}

// look lists the goroutines. That stops them all, so a program with many is looked at less often, and its last list serves.
func (c *Checker) look(waiters []*waiter) (p pose) {
	if c.clock >= c.calm.lookAt {
		c.calm.goroutines = c.Job.Goroutines()
		c.calm.lookedAt, c.calm.lookAt = c.clock, c.clock+time.Duration(len(c.calm.goroutines)/100)*100*time.Millisecond
	}
	known := map[string]int{}
	for _, w := range waiters {
		if w.age.since <= c.calm.lookedAt {
			known[c.placeOf(&w.stack).Call]++
		}
	}
	liveliest := stacks.Joining // of the goroutines that are not waiters
	for _, g := range c.calm.goroutines {
		waits := known[g.Call] > 0
		if waits {
			known[g.Call]--
		} else if strings.HasPrefix(g.Call, "mpi.") { // in a call that is no wait, or whose wait can't be judged
			g.State = stacks.Running
		}
		if g.Main {
			p.main, p.mainWaits = g, waits
		}
		if !waits {
			liveliest = min(liveliest, g.State)
		}
	}
	p.busy, p.dormant = liveliest == stacks.Running || c.calm.lookedAt < c.calm.since, liveliest < stacks.Joining
	if !p.mainWaits && !c.returned {
		p.busy, p.unsure = p.busy || liveliest == stacks.Asleep, liveliest == stacks.OnChannel
	}
	// A goroutine that only receives may be a server, which is meant to wait. One that sends or joins a collective is not.
	p.unsure = p.unsure && !slices.ContainsFunc(waiters, func(w *waiter) bool { return w.targets[0].Need != Message && w.targets[0].Need != Reply })
	return p
}

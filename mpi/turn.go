package mpi

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/internal/progress"
)

// A turn is the right to call a collective on one communicator. It is never
// waited for: ranks could take a lock in different orders, and mix up their data.
type turn struct {
	taken   atomic.Bool
	spoiled atomic.Bool // two goroutines have met here

	// These are guarded by taken.
	caller    uintptr // the last goroutine to take it
	handOvers int     // how often that has changed
	pacer     progress.Pacer
}

// A goroutine that takes over the collectives of a communicator first gives a
// rival rivalTime to show itself. Goroutines started together then meet before
// either has sent anything, even on one core, where they would otherwise take
// turns unnoticed. That mistake shows early, so only the first few hand-overs
// wait, and a pool of workers that do take turns soon pays nothing.
const rivalTime, watchedHandOvers = 500 * time.Microsecond, 8

// awaitRival waits if the calling goroutine is taking over.
func (t *turn) awaitRival() {
	caller := goroutine()
	if caller == t.caller || t.handOvers == watchedHandOvers {
		return
	}
	t.caller = caller
	t.handOvers++
	for start := time.Now(); ; {
		runtime.Gosched()
		if t.spoiled.Load() || time.Since(start) > rivalTime {
			return
		}
	}
}

// goroutine returns a number that tells live goroutines apart.
func goroutine() uintptr

// inTurn runs f, which calls a collective on c.
func (c *Comm) inTurn(call string, f func() error) error {
	if err := c.hold(call); err != nil {
		return err
	}
	defer c.release()
	t := &c.turn
	if t.taken.Swap(true) {
		if t.spoiled.Store(true); c.tally != nil {
			c.session.tallies.forget(c.tally)
		}
		return during(call, ErrConcurrent)
	}
	defer t.taken.Store(false)
	t.awaitRival()
	var err error
	if !t.spoiled.Load() {
		if c.tally != nil {
			c.tally.begin(call)
		}
		err = f()
	}
	if t.spoiled.Load() {
		err = ErrConcurrent
	}
	return during(call, err)
}

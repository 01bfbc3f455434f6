package mpi

import (
	"sync/atomic"

	"github.com/millrace-hpc/millrace/internal/progress"
)

// A turn is the right to call a collective on one communicator. It is never
// waited for: ranks could take a lock in different orders, and mix up their data.
type turn struct {
	taken   atomic.Bool
	spoiled atomic.Bool    // two goroutines have met here
	pacer   progress.Pacer // guarded by taken
}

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

package mpi

import (
	"runtime"
	"sync/atomic"
	"time"
)

// A turn is the right to call a collective on one communicator. It is never
// waited for: ranks could take a lock in different orders, and mix up their data.
type turn struct {
	taken   atomic.Bool
	spoiled atomic.Bool // two goroutines have met here
	caller  uintptr     // the last goroutine to take it; guarded by taken
	pacer               // guarded by taken
}

// handOver is how long a goroutine that takes over the collectives of a
// communicator gives a rival to show itself. Goroutines started together then
// meet before either has sent anything, even on one core, where they would
// otherwise take turns unnoticed.
const handOver = 500 * time.Microsecond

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
		t.spoiled.Store(true)
		return during(call, ErrConcurrent)
	}
	defer t.taken.Store(false)
	if caller := goroutine(); caller != t.caller {
		t.caller = caller
		for start := time.Now(); ; {
			runtime.Gosched()
			if t.spoiled.Load() || time.Since(start) > handOver {
				break
			}
		}
	}
	var err error
	if !t.spoiled.Load() {
		err = f()
	}
	if t.spoiled.Load() {
		err = ErrConcurrent
	}
	return during(call, err)
}

package mpi

import (
	"sync/atomic"

	"github.com/millrace-hpc/millrace/internal/progress"
	"github.com/millrace-hpc/millrace/mpi/internal/checker"
)

// A turn is the right to call a collective on one communicator. It is never
// waited for: ranks could take a lock in different orders, and mix up their data.
type turn struct {
	taken   atomic.Bool
	spoiled atomic.Bool     // two goroutines have met here
	caller  progress.Caller // guarded by taken
}

// inTurn runs f, which calls a collective on c. noted describes that to the checker.
func (c *Comm) inTurn(call string, noted *checker.Call, f func() error) error {
	if err := c.hold(call); err != nil {
		return err
	}
	defer c.release()
	t := &c.turn
	if t.taken.Swap(true) {
		t.spoiled.Store(true)
		c.log.Uncheck()
		return during(call, ErrConcurrent)
	}
	defer t.taken.Store(false)
	var err error
	if !t.spoiled.Load() {
		if c.log != nil {
			if c.log.Begin(noted); noted.Closing {
				err = c.meetToClose()
			}
		}
		if err == nil {
			err = f()
		}
	}
	if t.spoiled.Load() {
		err = ErrConcurrent
	}
	return during(call, err)
}

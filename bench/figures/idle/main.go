// Command idle sleeps with a data channel open, and prints the share of a core
// that rank 0 used meanwhile.
package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/mpi"
)

func main() {
	mpi.Main(func(_ context.Context, world *mpi.Comm) error {
		all, err := collectives.Open(world)
		if err != nil {
			return err
		}
		time.Sleep(200 * time.Millisecond) // for the polling that follows Open to die down
		if share, err := sleep(time.Second); err != nil {
			all.Abort(err)
		} else if all.Rank() == 0 {
			fmt.Printf("{\"share_of_a_core\": %g}\n", share)
		}
		return all.Close()
	})
}

// sleep returns the share of a core that the process used during d.
func sleep(d time.Duration) (float64, error) {
	var before, after unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &before); err != nil {
		return 0, err
	}
	start := time.Now()
	time.Sleep(d)
	err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &after)
	return float64(after.Nano()-before.Nano()) / float64(time.Since(start)), err
}

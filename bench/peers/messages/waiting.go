package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/mpi"
)

// quiet is long enough with no traffic for a rank that waits to have stopped spinning.
const quiet = 100 * time.Millisecond

func atomicAlone(ctx context.Context, world *mpi.Comm, t trial) (float64, error) {
	return atomicsOnWaitingRank(ctx, world, t.iterations, quiet)
}

func atomicInARow(ctx context.Context, world *mpi.Comm, t trial) (float64, error) {
	return atomicsOnWaitingRank(ctx, world, t.iterations, 0)
}

// atomicsOnWaitingRank returns the median microseconds of n additions, a gap apart, to a
// counter on rank 1. That rank has been in Recv for a quiet time when they begin.
func atomicsOnWaitingRank(ctx context.Context, world *mpi.Comm, n int, gap time.Duration) (median float64, err error) {
	w, err := mpi.AllocRemote[int64](world, 1)
	if err != nil {
		return 0, err
	}
	if world.Rank() == 1 {
		_, err = mpi.Recv[byte](ctx, world, nil, 0, 0)
	} else if median, err = timeAtomics(w, n, gap); err == nil {
		err = mpi.Send[byte](world, nil, 1, 0)
	}
	if err != nil {
		return 0, err
	}
	return median, w.Free()
}

func timeAtomics(w *mpi.RemoteWindow[int64], n int, gap time.Duration) (float64, error) {
	if err := w.LockShared(1); err != nil {
		return 0, err
	}
	times, old := make([]time.Duration, 1+n), new(int64) // the first makes the connection, and doesn't count
	for i := range times {
		if i == 1 {
			compute(quiet)
		} else if i > 1 {
			compute(gap)
		}
		start := time.Now()
		err := errors.Join(mpi.FetchAndOp(w, 1, old, 1, 0, mpi.Sum), w.Flush(1))
		times[i] = time.Since(start)
		if err != nil {
			return 0, err
		}
		if *old != int64(i) {
			return 0, fmt.Errorf("the counter was %d after %d additions", *old, i)
		}
	}
	slices.Sort(times[1:])
	return times[1+n/2].Seconds() * 1e6, w.Unlock(1)
}

// compute keeps the core busy. After a sleep, waking this core would be timed with the call that follows.
func compute(d time.Duration) {
	for start := time.Now(); time.Since(start) < d; {
		continue
	}
}

// length is for how long an idle trial measures: its iterations are milliseconds.
func (t trial) length() time.Duration { return time.Duration(t.iterations) * time.Millisecond }

// settling is left for the polling that follows the last call to die down.
const settling = 2 * quiet

// idleRecv returns the share of a core that rank 0 uses in a Recv whose message is late.
func idleRecv(ctx context.Context, world *mpi.Comm, t trial) (float64, error) {
	if err := world.Barrier(); err != nil {
		return 0, err
	}
	if world.Rank() == 1 {
		time.Sleep(settling + t.length() + quiet)
		return 0, mpi.Send[byte](world, nil, 0, 0)
	}
	received := make(chan error)
	go func() {
		_, err := mpi.Recv[byte](ctx, world, nil, 1, 0)
		received <- err
	}()
	share, err := idleSleep(ctx, world, t)
	return share, errors.Join(err, <-received)
}

func idleRecvWithWindow(ctx context.Context, world *mpi.Comm, t trial) (float64, error) {
	w, err := mpi.AllocRemote[int64](world, 1)
	if err != nil {
		return 0, err
	}
	share, err := idleRecv(ctx, world, t)
	if err != nil {
		return 0, err
	}
	return share, w.Free()
}

// idleSleep returns the share of a core that the process uses while this goroutine sleeps.
func idleSleep(_ context.Context, _ *mpi.Comm, t trial) (float64, error) {
	time.Sleep(settling)
	var before, after unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &before); err != nil {
		return 0, err
	}
	start := time.Now()
	time.Sleep(t.length())
	err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &after)
	return float64(after.Nano()-before.Nano()) / float64(time.Since(start)), err
}

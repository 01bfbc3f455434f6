//go:build long

package mpi_test

import (
	"context"
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/mpi"
)

func TestLongManyRequests(t *testing.T) {
	onRanks(t, 2, func(ctx context.Context, t *testing.T, c *mpi.Comm) { dropSends(ctx, t, c, 300_000) }, tooManyReceives)
}

// With the collector off, only the limit on requests can bring one about.
func TestLongDroppedPersistentRequests(t *testing.T) {
	onRanks(t, 1, func(ctx context.Context, t *testing.T, c *mpi.Comm) {
		defer debug.SetGCPercent(debug.SetGCPercent(-1))
		dropPersistent(ctx, t, c, 2_500_000)
	})
}

func TestLongFreedWindows(t *testing.T) { cycleWindows(t, 1000) }

func TestLongShutdownWithCallsInFlight(t *testing.T) { shutDownWithCallsInFlight(t, 75) }

func tooManyReceives(ctx context.Context, t *testing.T, c *mpi.Comm) {
	var requests []*mpi.Request
	if c.Rank() == 0 {
		buf := make([]byte, 1)
		r, err := mpi.Irecv(c, buf, 1, 0)
		for ; err == nil; r, err = mpi.Irecv(c, buf, 1, 0) {
			requests = append(requests, r)
		}
		require.ErrorIs(t, err, mpi.ErrNoMem)
		require.Regexp(t, "(250000|1048000) requests are pending", err.Error())
		require.NoError(t, mpi.Send(c, []int{len(requests)}, 1, 1), "a blocking call still works")
		require.NoError(t, mpi.WaitAll(ctx, requests...))
		return
	}
	n := []int{0}
	must(mpi.Recv(ctx, c, n, 0, 1))(t)
	for range n[0] {
		require.NoError(t, mpi.Send(c, []byte{1}, 0, 0))
	}
}

// This bounds the work that a wait does, which a busy machine can only lower.
func TestLongWaitSleeps(t *testing.T) {
	onRanks(t, 2, func(ctx context.Context, t *testing.T, c *mpi.Comm) {
		const wait = 4 * time.Second
		for _, bytes := range []int{8, 1 << 20, 64 << 20} {
			buf := make([]byte, bytes)
			if c.Rank() == 0 {
				time.Sleep(wait)
				require.NoError(t, mpi.Send(c, buf, 1, 0))
				continue
			}
			var before, after unix.Timespec
			require.NoError(t, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &before))
			measured := make(chan error)
			time.AfterFunc(wait*3/4, func() { measured <- unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &after) })
			must(mpi.Recv(ctx, c, buf, 0, 0))(t)
			require.NoError(t, <-measured)
			share := float64(after.Nano()-before.Nano()) / float64(wait*3/4)
			t.Logf("waiting for %d bytes took %.1f%% of a core", bytes, 100*share)
			require.Less(t, share, 0.05)
		}
	})
}

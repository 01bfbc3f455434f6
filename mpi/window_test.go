package mpi_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/mpi"
)

var windowCases = []rankTest{atomicsOfEveryType, listsInWindows, arraysInAtomics, fetchAndAddFloats, callsPassAWaitingLock, callsMeetAWaitingFence, locksFromGoroutines, flushesFromGoroutines}

func TestWindows(t *testing.T) {
	t.Run("plain", func(t *testing.T) { onRanks(t, 2, append(windowCases, sliceMeetsAWaitingFree)...) })
	t.Run("staged", func(t *testing.T) {
		t.Setenv("MILLRACE_WORKAROUNDS", "-registration-caches")
		onRanks(t, 2, flushesFromGoroutines, listsInWindows)
	})
	t.Run("ucx", func(t *testing.T) {
		launch.All() // which would take these settings for a choice of other transports
		t.Setenv("OMPI_MCA_osc", "ucx")
		t.Setenv("UCX_TLS", "self,sm")
		t.Setenv("OMPI_MCA_opal_common_ucx_tls", "any") // version 5 otherwise wants an RDMA card
		t.Setenv("OMPI_MCA_opal_common_ucx_devices", "any")
		onRanks(t, 2, windowCases...)
	})
}

// The ranks spin in MPI, so on a small machine each round trip takes a time slice, and these cases make few.
func TestWindowsOnTwoHosts(t *testing.T) {
	t.Setenv("OMPI_MCA_osc", "^pt2pt") // Debian also leaves out ucx, the only one that Open MPI 4 has for this
	t.Setenv("OMPI_MCA_mpi_yield_when_idle", "1")
	onTwoHosts(t, remoteUnderFences, arraysInAtomics, fetchAndAddFloats, callsPassAWaitingLock, callsMeetAWaitingFence, locksFromGoroutines, flushesFromGoroutines)
}

func tell(t *testing.T, c *mpi.Comm, rank int) { require.NoError(t, mpi.Send(c, []int{0}, rank, 0)) }

func hear(ctx context.Context, t *testing.T, c *mpi.Comm, rank int) {
	must(mpi.Recv(ctx, c, []int{0}, rank, 0))(t)
}

// refusedDuring reports whether err says that another goroutine is in a call.
func refusedDuring(call string, err error) bool {
	return errors.Is(err, mpi.ErrRMASync) && strings.Contains(err.Error(), "still in "+call)
}

// The last rank holds its own lock until rank 0, which is waiting for that lock, has used another.
func callsPassAWaitingLock(ctx context.Context, t *testing.T, c *mpi.Comm) {
	w, last, got := zeroedWindow(t, c, 1), c.Size()-1, []int{0}
	switch c.Rank() {
	case last:
		require.NoError(t, errors.Join(w.Lock(last), mpi.Put(w, []int{7}, last, 0), w.Flush(last)))
		tell(t, c, 0)
		hear(ctx, t, c, 0)
		require.NoError(t, w.Unlock(last))
	case 0:
		require.NoError(t, w.Lock(0))
		hear(ctx, t, c, last)
		var waiter errgroup.Group
		waiter.Go(func() error { return w.Lock(last) })
		eventually(t, func() bool {
			err := mpi.Put(w, nil, last, 0)
			return refusedDuring("Lock", err) || err == nil // a library may put off its wait
		})
		require.NoError(t, errors.Join(w.Sync(), mpi.Put(w, []int{3}, 0, 0), w.FlushAll(), mpi.Get(w, got, 0, 0), w.Unlock(0)))
		require.Equal(t, 3, got[0])
		require.ErrorIs(t, w.LockAll(), mpi.ErrRMASync)
		require.ErrorIs(t, w.Fence(), mpi.ErrRMASync)
		tell(t, c, last)
		require.NoError(t, errors.Join(waiter.Wait(), mpi.Get(w, got, last, 0), w.Unlock(last)))
		require.Equal(t, 7, got[0])
	}
	require.NoError(t, errors.Join(c.Barrier(), w.Free()))
}

// Rank 1 joins each collective only once another goroutine of rank 0 has been refused.
func callsMeetAWaitingFence(ctx context.Context, t *testing.T, c *mpi.Comm) {
	w := zeroedWindow(t, c, 1)
	for i, collective := range []func() error{w.Fence, w.Free} {
		if c.Rank() == 1 {
			hear(ctx, t, c, 0)
		}
		done := make(chan error, 1)
		go func() { done <- collective() }()
		if c.Rank() == 0 {
			// A library need not wait in a fence that no call has come before.
			eventually(t, func() bool { return refusedDuring([]string{"Fence", "Free"}[i], w.Sync()) || len(done) > 0 })
			tell(t, c, 1)
		}
		require.NoError(t, <-done)
	}
}

func sliceMeetsAWaitingFree(ctx context.Context, t *testing.T, c *mpi.Comm) {
	w := must(mpi.AllocShared[int](c, 1))(t)
	if c.Rank() == 1 {
		hear(ctx, t, c, 0)
	}
	var freer errgroup.Group
	if freer.Go(w.Free); c.Rank() == 0 {
		eventually(t, func() bool { return errors.Is(errOf(w.Slice(0)), mpi.ErrWin) })
		tell(t, c, 1)
	}
	require.NoError(t, freer.Wait())
}

// A goroutine for each target makes increments that only the lock makes atomic.
func locksFromGoroutines(_ context.Context, t *testing.T, c *mpi.Comm) {
	const rounds = 3
	w := zeroedWindow(t, c, 1)
	var lockers errgroup.Group
	for target := range c.Size() {
		lockers.Go(func() (err error) {
			count := []int{0}
			for round := 0; round < rounds && err == nil; round++ {
				err = errors.Join(w.Lock(target), mpi.Get(w, count, target, 0), w.FlushAll(), w.Sync())
				count[0]++
				err = errors.Join(err, mpi.Put(w, count, target, 0), w.Unlock(target))
			}
			return err
		})
	}
	require.NoError(t, errors.Join(lockers.Wait(), c.Barrier(), w.Fence()))
	require.Equal(t, rounds*c.Size(), w.Local()[0])
	require.NoError(t, w.Free())
}

// A flush must deliver its own goroutine's results, and must not take for complete what others start meanwhile.
func flushesFromGoroutines(_ context.Context, t *testing.T, c *mpi.Comm) {
	const goroutines, rounds, n = 6, 3, 2000
	w, target := zeroedWindow(t, c, n+rounds), (c.Rank()+c.Size()/2)%c.Size()
	copy(w.Local(), series(0, n+rounds))
	require.NoError(t, errors.Join(w.Fence(), w.LockAll()))
	var getters errgroup.Group
	for i := range goroutines {
		flush := []func() error{w.FlushAll, func() error { return w.Flush(target) }}[i%2]
		getters.Go(func() error {
			for round := range rounds {
				got := make([]int, n)
				if err := errors.Join(mpi.Get(w, got, target, round), flush()); err != nil || !slices.Equal(got, series(round, n)) {
					return errors.Join(err, fmt.Errorf("goroutine %d lacks its result in round %d", i, round))
				}
			}
			return nil
		})
	}
	require.NoError(t, errors.Join(getters.Wait(), w.UnlockAll(), c.Barrier(), w.Free()))
}

func TestFreedWindowsGiveBackTheirAddresses(t *testing.T) { cycleWindows(t, 5) }

// cycleWindows makes and frees some windows, and then one more under a limit on addresses.
func cycleWindows(t *testing.T, windows int) {
	t.Setenv("MALLOC_ARENA_MAX", "1") // or each new thread takes as many addresses as a window
	onRanks(t, 2, func(_ context.Context, t *testing.T, c *mpi.Comm) {
		const part, kept, slack = 64 << 20, 256 << 20, 192 << 20 // the slack is for Go's heap and threads
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
		before := addressesInUse(t)
		for range windows {
			w := must(mpi.AllocShared[byte](c, part))(t)
			stale := must(w.Slice(0))(t)
			require.NoError(t, w.Free())
			require.Panics(t, func() { stale[0] = 1 })
		}
		after := addressesInUse(t)
		t.Logf("%d windows have kept %d MiB of addresses", windows, (after-before)>>20)
		require.Less(t, after-before, kept+slack)

		var limit unix.Rlimit
		require.NoError(t, unix.Getrlimit(unix.RLIMIT_AS, &limit))
		require.NoError(t, unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: uint64(after) + 1<<30, Max: limit.Max}))
		require.NoError(t, must(mpi.AllocShared[byte](c, part))(t).Free())
		require.NoError(t, unix.Setrlimit(unix.RLIMIT_AS, &limit))
		require.Less(t, addressesInUse(t)-before, slack, "under a limit, none are kept")
	})
}

func addressesInUse(t *testing.T) (bytes int) {
	var pages int
	must(fmt.Sscan(string(must(os.ReadFile("/proc/self/statm"))(t)), &pages))(t)
	return pages * os.Getpagesize()
}

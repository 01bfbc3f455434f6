package mpi_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/mpi"
)

var persistentCases = []rankTest{persistentRounds, persistentAfterTrouble, waitForSome}

func TestDroppedPersistentRequestsAreFreed(t *testing.T) {
	onRanks(t, 1, func(ctx context.Context, t *testing.T, c *mpi.Comm) {
		buf := must(mpi.Alloc[int](1))(t)
		kept := must(mpi.SendInit(c, []int{7}, 0, 1))(t)
		require.NoError(t, must(mpi.RecvInit(c, buf, 0, 1))(t).Start())
		dropPersistent(ctx, t, c, 3000)
		eventually(t, func() bool {
			runtime.GC()
			return mpi.Pending() == 2
		})

		require.ErrorIs(t, mpi.Free(buf), mpi.ErrBuffer, "a dropped request that is under way goes on")
		require.NoError(t, errors.Join(kept.Start(), mpi.WaitAll(ctx, kept), kept.Free()))
		var crowd []*mpi.Request // as it grows, the requests under way are tested
		for ; buf[0] != 7 || mpi.Free(buf) != nil; runtime.GC() {
			for range len(crowd) + 1 {
				crowd = append(crowd, must(mpi.SendInit(c, []int{0}, 0, 0))(t))
			}
			require.Less(t, len(crowd), 100_000)
		}
	})
}

// dropPersistent makes n requests, of which some are never started, some have ended, and some move nothing.
func dropPersistent(ctx context.Context, t *testing.T, c *mpi.Comm, n int) {
	for range n / 4 {
		_, idleErr := mpi.SendInit(c, []int{1}, c.Rank(), 0)
		send, sendErr := mpi.SendInit(c, []int{1}, c.Rank(), 0)
		recv, recvErr := mpi.RecvInit(c, []int{0}, c.Rank(), 0)
		empty, emptyErr := mpi.RecvInit(c, []int{0}, mpi.ProcNull, 0)
		if err := errors.Join(idleErr, sendErr, recvErr, emptyErr, mpi.StartAll(recv, send, empty), mpi.WaitAll(ctx, recv, send)); err != nil {
			t.Fatal(err)
		}
	}
}

func persistentRounds(ctx context.Context, t *testing.T, c *mpi.Comm) {
	const n = 100
	before, after := around(c)
	out, in, spread := make([]int, n), make([]int, n), make([]int, 3)
	requests := []*mpi.Request{
		nil, must(mpi.RecvInit(c, in, mpi.ProcNull, 0))(t),
		must(mpi.RecvInitView(c, spread, mpi.Strided(0, 2, 1, 2), before, n))(t),
		must(mpi.SendInitView(c, out, mpi.Strided(0, 2, 1, 5), after, n))(t),
	}
	for i := range n {
		requests = append(requests, must(mpi.RecvInit(c, in[i:i+1], before, i))(t), must(mpi.SendInit(c, out[i:i+1], after, i))(t))
	}
	require.NoError(t, mpi.WaitAll(ctx, requests...), "they count as done until they start")
	for round := range 4 {
		if copy(out, series(round+c.Rank(), n)); c.Rank() == round {
			time.Sleep(5 * time.Millisecond) // the others leave theirs to the background goroutine
		}
		require.NoError(t, mpi.StartAll(requests...))
		require.NoError(t, mpi.WaitAll(ctx, requests...))
		require.Equal(t, series(round+before, n), in)
		require.Equal(t, []int{in[0], 0, in[5]}, spread)
		require.Equal(t, mpi.Status{Source: before, Tag: n, Count: 2}, must(requests[2].Wait(ctx))(t))
	}
	for _, r := range requests {
		require.NoError(t, r.Free())
	}
	requireNonePending(t)
	require.ErrorIs(t, requests[1].Start(), mpi.ErrRequest)
	require.ErrorIs(t, must(mpi.Isend(c, out, mpi.ProcNull, 0))(t).Free(), mpi.ErrRequest)
}

func persistentAfterTrouble(ctx context.Context, t *testing.T, c *mpi.Comm) {
	before, after := around(c)
	buf := make([]int, 100000)
	r := must(mpi.RecvInit(c, buf[:2], before, 0))(t)
	require.ErrorIs(t, mpi.StartAll(r, r), mpi.ErrRequest)
	require.ErrorIs(t, r.Free(), mpi.ErrRequest)
	require.ErrorIs(t, mpi.WaitAll(within(ctx, t, 5*time.Millisecond), r), context.DeadlineExceeded)
	r.Cancel()
	require.ErrorIs(t, errOf(r.Wait(ctx)), mpi.ErrCancelled)
	require.NoError(t, c.Barrier())

	for _, n := range []int{2, len(buf), 1, 3, 2} {
		require.NoError(t, r.Start())
		require.NoError(t, mpi.Send(c, series(n, n), after, 0))
		if err := mpi.WaitAll(ctx, r); n > 2 {
			require.ErrorIs(t, err, mpi.ErrTruncate)
		} else {
			require.Equal(t, series(n, n), buf[:must(r.Wait(ctx))(t).Count])
		}
		require.Zero(t, slices.Max(buf[2:]))
	}
	require.NoError(t, r.Free())
}

func waitForSome(ctx context.Context, t *testing.T, c *mpi.Comm) {
	requests := make([]*mpi.Request, 4)
	for tag := 1; tag < 4; tag++ {
		requests[tag] = must(mpi.Irecv(c, []int{0}, c.Rank(), tag))(t)
	}
	indices, _, err := mpi.TestSome(requests)
	require.NoError(t, err)
	require.Empty(t, indices)
	_, _, err = mpi.WaitSome(within(ctx, t, time.Millisecond), requests)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	for _, tag := range []int{3, 1} {
		require.NoError(t, mpi.Send(c, []int{0}, c.Rank(), tag))
		must(requests[tag].Wait(ctx))(t)
	}
	indices, statuses, err := mpi.TestSome(requests)
	require.NoError(t, err)
	require.Equal(t, []int{1, 3}, indices)
	require.Equal(t, 3, statuses[1].Tag)
	require.NoError(t, mpi.Send(c, []int{0}, c.Rank(), 2))
	for _, want := range [][]int{{2}, nil} {
		indices, _, err = mpi.WaitSome(ctx, requests)
		require.NoError(t, err)
		require.Equal(t, want, indices)
	}
}

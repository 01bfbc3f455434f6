package mpi_test

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/mpi"
)

var remoteCases = []rankTest{remoteUnderFences, remoteViews, remoteUnderLocks, remoteCounterFromGoroutines, remoteMistakes}

// zeroedWindow returns a window in which no epoch is open.
func zeroedWindow(t *testing.T, c *mpi.Comm, lengths ...int) *mpi.RemoteWindow[int] {
	w := must(mpi.AllocRemote[int](c, lengths...))(t)
	if underInit {
		clear(w.Local())
		require.NoError(t, c.Barrier())
	}
	return w
}

func remoteUnderFences(_ context.Context, t *testing.T, c *mpi.Comm) {
	const n = 100001
	before, after := around(c)
	w := zeroedWindow(t, c, series(n+1, c.Size())...)
	require.Len(t, w.Local(), n+1+c.Rank())
	require.NoError(t, w.Fence())
	require.NoError(t, mpi.Put(w, series(c.Rank(), n), after, 1))
	require.NoError(t, mpi.Accumulate(w, []int{c.Rank() + 1}, 0, 0, mpi.Sum))
	require.NoError(t, mpi.Put(w, []int{1}, mpi.ProcNull, 0))
	runtime.GC() // only the window still holds those buffers
	require.NoError(t, w.Fence())
	require.True(t, slices.Equal(series(before, n), w.Local()[1:n+1]))

	var sum, old int
	got := make([]int, n)
	require.NoError(t, mpi.Get(w, got, after, 1))
	require.NoError(t, mpi.FetchAndOp(w, 0, &sum, 0, 0, mpi.NoOp))
	require.NoError(t, w.Fence())
	require.True(t, slices.Equal(series(c.Rank(), n), got))
	require.Equal(t, c.Size()*(c.Size()+1)/2, sum)

	require.NoError(t, mpi.CompareAndSwap(w, -1, sum, &old, 0, 0))
	require.NoError(t, w.Fence())
	require.Equal(t, sum+1-c.Size(), must(mpi.AllreduceValue(c, old, mpi.Sum))(t), "exactly one rank swaps")
	require.NoError(t, w.Free())
}

func remoteViews(_ context.Context, t *testing.T, c *mpi.Comm) {
	_, after := around(c)
	random := rand.New(rand.NewPCG(4, 5))
	w := zeroedWindow(t, c, 5*5*5*5*5*5)
	for range 8 {
		v, length, picked := randomBox(random)
		clear(w.Local())
		require.NoError(t, w.Fence())
		require.NoError(t, mpi.PutView(w, picked, mpi.View{}, after, v))
		require.NoError(t, w.Fence())
		require.NoError(t, mpi.AccumulateView(w, series(0, length), v, after, v, mpi.Sum))
		require.NoError(t, w.Fence())
		got, want := make([]int, length), only(length, picked)
		require.NoError(t, mpi.GetView(w, got, v, after, v))
		require.NoError(t, w.Fence())
		for i := range want {
			want[i] *= 2
		}
		require.Equal(t, want, got)
		require.Equal(t, want, w.Local()[:length])
	}
	require.NoError(t, w.Free())
}

func remoteUnderLocks(_ context.Context, t *testing.T, c *mpi.Comm) {
	const rounds = 10
	w := zeroedWindow(t, c, append([]int{1}, make([]int, c.Size()-1)...)...)
	count := []int{0}
	for range rounds { // an increment that only the lock makes atomic
		require.NoError(t, w.Lock(0))
		require.NoError(t, mpi.Get(w, count, 0, 0))
		require.NoError(t, w.Flush(0))
		count[0]++
		require.NoError(t, mpi.Accumulate(w, count, 0, 0, mpi.Replace))
		require.NoError(t, w.Unlock(0))
	}
	require.NoError(t, c.Barrier())
	require.NoError(t, w.LockShared(0))
	require.NoError(t, mpi.Get(w, count, 0, 0))
	require.NoError(t, w.FlushAll())
	require.NoError(t, w.Sync())
	require.Equal(t, rounds*c.Size(), count[0])
	require.NoError(t, w.Unlock(0))
	require.NoError(t, w.Free())
}

func remoteCounterFromGoroutines(_ context.Context, t *testing.T, c *mpi.Comm) {
	w := zeroedWindow(t, c, 1)
	require.NoError(t, w.LockAll())
	tickets := make([]int, 16)
	var takers errgroup.Group
	for i := range tickets {
		takers.Go(func() error {
			if err := mpi.FetchAndOp(w, 1, &tickets[i], 1, 0, mpi.Sum); err != nil {
				return err
			}
			return w.Flush(1)
		})
	}
	require.NoError(t, takers.Wait())
	all := make([]int, len(tickets)*c.Size())
	require.NoError(t, mpi.Allgather(c, tickets, all))
	slices.Sort(all)
	require.Equal(t, series(0, len(all)), all)
	require.NoError(t, w.UnlockAll())
	require.NoError(t, w.Free())
}

func remoteMistakes(_ context.Context, t *testing.T, c *mpi.Comm) {
	require.ErrorIs(t, errOf(mpi.AllocRemote[int](c, -1)), mpi.ErrCount)
	require.ErrorIs(t, errOf(mpi.AllocRemote[string](c, 1)), mpi.ErrType)
	if !underInit {
		require.ErrorIs(t, errOf(mpi.AllocRemote[int](c, c.Rank())), mpi.ErrCount)
	}
	w := must(mpi.AllocRemote[float64](c, 4))(t)
	buf := must(mpi.Alloc[float64](2))(t)
	for _, err := range []error{mpi.Put(w, buf, 0, 0), w.Flush(0), w.FlushAll(), w.Unlock(0), w.UnlockAll(), w.Sync()} {
		require.ErrorIs(t, err, mpi.ErrRMASync)
	}
	require.NoError(t, w.LockShared(0))
	for _, err := range []error{mpi.Get(w, buf, 1, 0), w.Lock(0), w.LockAll(), w.Fence(), w.Free()} {
		require.ErrorIs(t, err, mpi.ErrRMASync)
	}
	require.ErrorIs(t, mpi.Put(w, buf, 0, 3), mpi.ErrRMARange)
	require.ErrorIs(t, mpi.Put(w, buf, 0, -1), mpi.ErrArg)
	require.ErrorIs(t, mpi.Put(w, buf, c.Size(), 0), mpi.ErrRank)
	require.ErrorIs(t, mpi.PutView(w, buf, mpi.View{}, 0, mpi.Span(0, 3)), mpi.ErrCount)
	require.ErrorIs(t, mpi.Accumulate(w, buf, 0, 0, mpi.BOr), mpi.ErrOp)
	require.ErrorIs(t, mpi.Accumulate(w, buf, 0, 0, mpi.NoOp), mpi.ErrOp)
	require.ErrorIs(t, mpi.CompareAndSwap(w, 1, 0, &buf[0], 0, 0), mpi.ErrType)
	require.NoError(t, mpi.Get(w, buf, 0, 0))
	require.ErrorIs(t, mpi.Free(buf), mpi.ErrBuffer)
	require.NoError(t, w.Unlock(0))
	require.NoError(t, c.Barrier())

	require.NoError(t, w.Fence())
	require.NoError(t, mpi.Get(w, buf, 0, 0))
	require.ErrorIs(t, w.Lock(0), mpi.ErrRMASync)
	require.ErrorIs(t, w.Free(), mpi.ErrRMASync)
	require.NoError(t, w.Fence())
	require.NoError(t, w.LockAll()) // a fence that no call has followed is over
	require.NoError(t, w.UnlockAll())
	require.ErrorIs(t, mpi.Get(w, buf, 0, 0), mpi.ErrRMASync)
	require.NoError(t, w.Free())
	require.ErrorIs(t, w.Fence(), mpi.ErrWin)
	require.NoError(t, mpi.Free(buf))
}

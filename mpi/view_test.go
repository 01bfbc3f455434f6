package mpi_test

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/millrace-hpc/millrace/mpi"
)

var viewCases = []rankTest{randomSubarrays, viewsOfOneMatrix, moreViewsThanAreKept, viewTooShort, wrongViews, displacements}

// randomBox returns a view of an array of some length, and the indices that it should pick.
func randomBox(random *rand.Rand) (v mpi.View, length int, picked []int) {
	var shape, size, start []int
	length, picked = 1, []int{0}
	for range 1 + random.IntN(6) {
		n := 1 + random.IntN(5)
		from := random.IntN(n)
		to := from + 1 + random.IntN(n-from)
		if random.IntN(30) == 0 {
			to = from
		}
		var inner []int
		for _, outer := range picked {
			inner = append(inner, series(outer*n+from, to-from)...)
		}
		shape, size, start, length, picked = append(shape, n), append(size, to-from), append(start, from), length*n, inner
	}
	return mpi.Subarray(shape, size, start), length, picked
}

// only returns an array that has each picked index in its own place, and zero elsewhere.
func only(length int, picked []int) []int {
	array := make([]int, length)
	for _, i := range picked {
		array[i] = i
	}
	return array
}

func randomSubarrays(ctx context.Context, t *testing.T, c *mpi.Comm) {
	random := rand.New(rand.NewPCG(1, 2))
	before, after := around(c)
	for range 60 {
		v, length, picked := randomBox(random)
		sending := must(mpi.IsendView(c, series(0, length), v, after, 0))(t)
		packed, _, err := mpi.RecvAlloc[int](ctx, c, before, 0)
		require.NoError(t, err)
		require.True(t, slices.Equal(picked, packed))

		spread := make([]int, length)
		receiving := must(mpi.IrecvView(c, spread, v, before, 1))(t)
		require.NoError(t, mpi.Send(c, packed, after, 1))
		require.Equal(t, len(picked), must(receiving.Wait(ctx))(t).Count)
		require.Equal(t, only(length, picked), spread)
		must(sending.Wait(ctx))(t)
	}
}

func viewsOfOneMatrix(ctx context.Context, t *testing.T, c *mpi.Comm) {
	const rows = 20000
	before, after := around(c)
	a := mat.NewDense(rows, 5, nil)
	a.Apply(func(i, j int, _ float64) float64 { return float64(10*i + j + 5*c.Rank()) }, a)
	m := a.Slice(1, rows, 1, 5).(*mat.Dense).RawMatrix()
	column := func(j int) mpi.View { return mpi.Strided(j, m.Rows, 1, m.Stride) }

	first, second := must(mpi.IrecvView(c, m.Data, column(1), before, 1))(t), must(mpi.IrecvView(c, m.Data, column(2), before, 2))(t)
	must(mpi.SendrecvView(ctx, c, m.Data, column(0), after, 3, m.Data, column(3), before, 3))(t)
	require.NoError(t, mpi.SendView(c, m.Data, column(0), after, 1))
	require.NoError(t, mpi.SendView(c, m.Data, column(3), after, 2))
	require.NoError(t, mpi.WaitAll(ctx, first, second))
	for _, i := range []int{1, 2, rows - 1} {
		of := func(rank, j int) float64 { return float64(10*i + j + 5*(rank%c.Size())) }
		require.Equal(t, []float64{of(c.Rank(), 0), of(c.Rank(), 1), of(before, 1), of(before+c.Size()-1, 1), of(before, 1)}, a.RawRowView(i))
	}
}

func moreViewsThanAreKept(ctx context.Context, t *testing.T, c *mpi.Comm) {
	from := series(0, 1200)
	for stride := 2; stride < len(from); stride++ {
		got := make([]int, 2)
		must(mpi.SendrecvView(ctx, c, from, mpi.Strided(0, 2, 1, stride), c.Rank(), 0, got, mpi.View{}, c.Rank(), 0))(t)
		require.Equal(t, stride, got[1])
	}
}

func viewTooShort(ctx context.Context, t *testing.T, c *mpi.Comm) {
	before, after := around(c)
	for _, n := range []int{3, 5, 100000} {
		sending := must(mpi.Isend(c, series(1, n), after, 0))(t)
		buf := make([]int, 100000)
		status, err := mpi.RecvView(ctx, c, buf, mpi.Strided(0, 2, 2, 3), before, 0)
		if n == 3 {
			require.Equal(t, 3, status.Count)
			require.Equal(t, []int{1, 2, 0, 3, 0}, buf[:5])
		} else {
			require.ErrorIs(t, err, mpi.ErrTruncate)
		}
		require.Zero(t, max(buf[2], slices.Max(buf[5:])))
		must(sending.Wait(ctx))(t)
	}
}

func wrongViews(_ context.Context, t *testing.T, c *mpi.Comm) {
	buf := make([]int, 12)
	for _, v := range []mpi.View{mpi.Span(1, 12), mpi.Strided(4, 3, 1, 4), mpi.Subarray([]int{4, 4}, []int{1, 1}, []int{3, 0})} {
		require.ErrorIs(t, mpi.SendView(c, buf, v, 0, 0), mpi.ErrBuffer)
	}
	for _, v := range []mpi.View{
		mpi.Span(-1, 1), mpi.Span(2, math.MaxInt), mpi.Strided(0, 2, 2, 1), mpi.Strided(0, 1, -1, 1), mpi.Strided(0, 4, 1, math.MaxInt/2),
		mpi.Subarray(nil, nil, nil), mpi.Subarray([]int{3, 4}, []int{1, 2}, []int{0, 3}), mpi.Subarray([]int{1 << 40, 1 << 40}, []int{1, 1}, []int{0, 0}),
	} {
		require.ErrorIs(t, errOf(mpi.IrecvView(c, buf, v, 0, 0)), mpi.ErrArg)
	}
	require.ErrorIs(t, mpi.SendView(c, []string{""}, mpi.Span(0, 1), 0, 0), mpi.ErrType)
}

func displacements(ctx context.Context, t *testing.T, c *mpi.Comm) {
	// The shares are in reverse order, with a gap after each.
	ranks, me := c.Size(), c.Rank()
	counts, displs, want := slices.Repeat([]int{2}, ranks), make([]int, ranks), make([]int, 3*ranks)
	for rank := range ranks {
		displs[rank] = 3 * (ranks - 1 - rank)
		copy(want[displs[rank]:], []int{10 * rank, 10*rank + 1, -1})
	}
	mine := series(10*me, 2)
	blank := func() []int { return slices.Repeat([]int{-1}, 3*ranks) }
	done := func(r *mpi.Request, err error) error { return errOf(must(r, err)(t).Wait(ctx)) }
	for _, collect := range []func(all []int) error{
		func(all []int) error { return mpi.AllgathervAt(c, mine, all, counts, displs) },
		func(all []int) error { return done(mpi.IallgathervAt(c, mine, all, counts, displs)) },
		func(all []int) error {
			return mpi.AlltoallvAt(c, mine, counts, make([]int, ranks), all, counts, displs)
		},
		func(all []int) error {
			return done(mpi.IalltoallvAt(c, mine, counts, make([]int, ranks), all, counts, displs))
		},
		func(all []int) error {
			require.NoError(t, mpi.GathervAt(c, mine, all, counts, displs, 0))
			for root := 1; root < ranks; root++ {
				require.NoError(t, done(mpi.IgathervAt(c, mine, all, counts, displs, root)))
			}
			return nil
		},
	} {
		all := blank()
		require.NoError(t, collect(all))
		require.Equal(t, want, all)
	}
	got := make([]int, 4)
	require.NoError(t, mpi.ScattervAt(c, want, counts, displs, got[:2], 1))
	require.NoError(t, done(mpi.IscattervAt(c, want, counts, displs, got[2:], 0)))
	require.Equal(t, slices.Repeat(mine, 2), got)

	require.ErrorIs(t, mpi.AllgathervAt(c, mine, blank(), counts, series(0, ranks)), mpi.ErrBuffer)
	require.ErrorIs(t, mpi.AllgathervAt(c, mine, blank(), counts, nil), mpi.ErrCount)
	require.ErrorIs(t, mpi.AllgathervAt(c, mine, blank()[2:], counts, displs), mpi.ErrCount)
}

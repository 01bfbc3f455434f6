package mpi_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/mpi"
)

var valueCases = []rankTest{valuesTravel, valuesThatCannotTravel, reductionsOfOneValue}

type parcelOfWork struct {
	Name  string
	Costs map[int][]float64
}

func valuesTravel(ctx context.Context, t *testing.T, c *mpi.Comm) {
	travel(ctx, t, c, func(rank int) float64 { return float64(rank) + 0.5 })
	travel(ctx, t, c, func(rank int) struct{ a, b int16 } { return struct{ a, b int16 }{int16(rank), 7} })
	travel(ctx, t, c, func(rank int) string { return strings.Repeat("x", 100000*rank) })
	travel(ctx, t, c, func(rank int) any { return []any{nil, "text", 3}[rank%3] })
	travel(ctx, t, c, func(rank int) *parcelOfWork {
		if rank == 0 {
			return nil
		}
		return &parcelOfWork{fmt.Sprint(rank), map[int][]float64{rank: {1, 2}}}
	})
}

func travel[T any](ctx context.Context, t *testing.T, c *mpi.Comm, of func(rank int) T) {
	var all []T
	for rank := range c.Size() {
		all = append(all, of(rank))
	}
	mine := of(c.Rank())
	before, after := around(c)
	sending := must(mpi.IsendValue(c, mine, after, 5))(t)
	got, status, err := mpi.RecvValue[T](ctx, c, mpi.AnySource, mpi.AnyTag)
	require.NoError(t, err)
	require.Equal(t, all[before], got)
	require.Equal(t, mpi.Status{Source: before, Tag: 5, Count: 1}, status)
	must(sending.Wait(ctx))(t)

	require.NoError(t, mpi.SendValue(c, mine, mpi.ProcNull, 0))
	got, status, err = mpi.RecvValue[T](ctx, c, mpi.ProcNull, 0)
	require.NoError(t, err)
	require.Zero(t, got)
	require.Zero(t, status.Count)

	require.Equal(t, all, must(mpi.AllgatherValue(c, mine))(t))
	for root := range c.Size() {
		require.Equal(t, all[root], must(mpi.BcastValue(c, mine, root))(t))
		require.Equal(t, mine, must(mpi.ScatterValue(c, all, root))(t))
		if gathered := must(mpi.GatherValue(c, mine, root))(t); c.Rank() == root {
			require.Equal(t, all, gathered)
		} else {
			require.Nil(t, gathered)
		}
	}
}

func valuesThatCannotTravel(ctx context.Context, t *testing.T, c *mpi.Comm) {
	var value any = 1
	if c.Rank() == 1 {
		value = func() {}
		require.ErrorIs(t, mpi.SendValue(c, value, 0, 0), mpi.ErrType)
	}
	// One rank's failure is every rank's, and none is left waiting.
	require.ErrorIs(t, errOf(mpi.BcastValue(c, value, 1)), mpi.ErrType)
	require.ErrorIs(t, errOf(mpi.GatherValue(c, value, 0)), mpi.ErrType)
	require.ErrorContains(t, errOf(mpi.AllgatherValue(c, value)), "mpi.AllgatherValue: ")
	require.ErrorIs(t, errOf(mpi.ScatterValue(c, append(make([]any, c.Size()-1), value), 1)), mpi.ErrType)
	require.ErrorIs(t, errOf(mpi.BcastValue(c, "", c.Size())), mpi.ErrRoot)

	first, second := must(mpi.IsendValue(c, "text", c.Rank(), 0))(t), must(mpi.IsendValue(c, int32(1), c.Rank(), 0))(t)
	_, status, err := mpi.RecvValue[[]int](ctx, c, c.Rank(), 0)
	require.ErrorIs(t, err, mpi.ErrType)
	require.Equal(t, c.Rank(), status.Source)
	_, _, err = mpi.RecvValue[int64](ctx, c, c.Rank(), 0)
	require.ErrorContains(t, err, "4 bytes, which are not one int64")
	require.NoError(t, mpi.WaitAll(ctx, first, second))
}

func reductionsOfOneValue(_ context.Context, t *testing.T, c *mpi.Comm) {
	n, upTo := c.Rank()+1, func(n int) int { return n * (n + 1) / 2 }
	require.Equal(t, upTo(c.Size()), must(mpi.AllreduceValue(c, n, mpi.Sum))(t))
	require.Equal(t, upTo(n), must(mpi.ScanValue(c, n, mpi.Sum))(t))
	require.Equal(t, upTo(n-1), must(mpi.ExscanValue(c, n, mpi.Sum))(t))
	require.Equal(t, map[int]int{1: c.Size()}[c.Rank()], must(mpi.ReduceValue(c, n, mpi.Max, 1))(t))
	require.ErrorIs(t, errOf(mpi.AllreduceValue(c, n, mpi.Replace)), mpi.ErrOp)
}

package mpi_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/mpi"
)

var valueCases = []rankTest{valuesTravel, valuesThatCannotTravel, valuesOfOtherTypes, reductionsOfOneValue}

type parcelOfWork struct {
	Name  string
	Costs map[int][]float64
}

func valuesTravel(ctx context.Context, t *testing.T, c *mpi.Comm) {
	travel(ctx, t, c, func(rank int) float64 { return float64(rank) + 0.5 })
	travel(ctx, t, c, func(rank int) struct{ a, b int16 } { return struct{ a, b int16 }{int16(rank), 7} })
	travel(ctx, t, c, func(rank int) [9]mpi.Loc[int] { return [9]mpi.Loc[int]{8: {Value: rank, Index: 7}} })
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

func valuesThatCannotTravel(_ context.Context, t *testing.T, c *mpi.Comm) {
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
	require.ErrorIs(t, errOf(mpi.GatherValue(c, 1, c.Size())), mpi.ErrRoot)

	type named struct {
		Name string
		mass float64
	}
	for _, err := range []error{
		mpi.SendValue(c, named{"a", 1}, 0, 0), errOf(mpi.AllgatherValue(c, []struct{ mass int }{{1}})),
		mpi.AllreduceFunc(c, []named{{"a", 1}}, make([]named, 1), mpi.UserOp[named]{Func: func(a, _ named) named { return a }}),
	} {
		require.ErrorIs(t, err, mpi.ErrType)
		require.ErrorContains(t, err, "field mass of")
	}
}

func valuesOfOtherTypes(ctx context.Context, t *testing.T, c *mpi.Comm) {
	type renamed struct{ Name, Owner string }
	long := parcelOfWork{Name: strings.Repeat("x", 100_000)}
	disagree(ctx, t, c, long, renamed{})
	disagree(ctx, t, c, []int(nil), []string(nil))
	me := c.Rank()
	if underInit { // an element travels as in C, and only its size can be checked
		sending := must(mpi.IsendValue(c, int32(1), me, 0))(t)
		_, _, err := mpi.RecvValue[int64](ctx, c, me, 0)
		require.ErrorContains(t, err, "4 bytes, which are not one int64")
		must(sending.Wait(ctx))(t)
		return
	}
	disagree(ctx, t, c, 3, 1.5)
	disagree(ctx, t, c, struct{ x, y int32 }{1, 2}, struct{ y, x int32 }{})
	disagree(ctx, t, c, int32(3), [100]int{})
	disagree(ctx, t, c, [100]int{}, "text")
	disagree(ctx, t, c, long, 3)

	requests := []*mpi.Request{
		must(mpi.IsendValue(c, &long, me, 0))(t), must(mpi.IsendValue(c, new(3), me, 0))(t), must(mpi.IsendValue(c, 3, me, 0))(t),
		must(mpi.Isend(c, []int{3}, me, 0))(t), must(mpi.IsendValue(c, 3, me, 0))(t),
	}
	work, _, err := mpi.RecvValue[parcelOfWork](ctx, c, me, 0)
	require.NoError(t, err, "a pointer may be received as what it points to")
	require.Equal(t, long, work)
	three, _, err := mpi.RecvValue[int](ctx, c, me, 0)
	require.NoError(t, err)
	require.Equal(t, 3, three)
	_, _, err = mpi.RecvValue[*int](ctx, c, me, 0)
	require.ErrorContains(t, err, "has type int, but this call takes *int")
	_, _, err = mpi.RecvValue[float64](ctx, c, me, 0)
	require.ErrorContains(t, err, "8 bytes, which are not one float64 from SendValue")
	require.ErrorIs(t, errOf(mpi.Recv(ctx, c, make([]int, 10), me, 0)), mpi.ErrType)
	require.NoError(t, mpi.WaitAll(ctx, requests...))
}

// disagree has rank 0 name one type and the others another. No rank that takes a value may get one.
func disagree[A, B any](ctx context.Context, t *testing.T, c *mpi.Comm, a A, b B) {
	sending := must(mpi.IsendValue(c, a, c.Rank(), 0))(t)
	got, status, err := mpi.RecvValue[B](ctx, c, mpi.AnySource, 0)
	require.ErrorIs(t, err, mpi.ErrType)
	require.ErrorContains(t, err, fmt.Sprintf("mpi.RecvValue: the value of rank %d has type %T, but this call takes %T", c.Rank(), a, b))
	require.Zero(t, got)
	require.Equal(t, c.Rank(), status.Source)
	must(sending.Wait(ctx))(t)

	var errs []error
	if c.Rank() == 0 {
		errs = inEachCollective(c, a)
		require.NoError(t, errors.Join(errs[:2]...), "the root of a broadcast or a scatter hears from nobody")
		errs = errs[2:]
	} else {
		errs = inEachCollective(c, b)
	}
	for _, err := range errs {
		require.ErrorIs(t, err, mpi.ErrType)
	}
}

func inEachCollective[T any](c *mpi.Comm, value T) []error {
	return []error{
		errOf(mpi.BcastValue(c, value, 0)), errOf(mpi.ScatterValue(c, slices.Repeat([]T{value}, c.Size()), 0)),
		errOf(mpi.GatherValue(c, value, 0)), errOf(mpi.AllgatherValue(c, value)),
	}
}

func reductionsOfOneValue(_ context.Context, t *testing.T, c *mpi.Comm) {
	n, upTo := c.Rank()+1, func(n int) int { return n * (n + 1) / 2 }
	require.Equal(t, upTo(c.Size()), must(mpi.AllreduceValue(c, n, mpi.Sum))(t))
	require.Equal(t, upTo(n), must(mpi.ScanValue(c, n, mpi.Sum))(t))
	require.Equal(t, upTo(n-1), must(mpi.ExscanValue(c, n, mpi.Sum))(t))
	require.Equal(t, map[int]int{1: c.Size()}[c.Rank()], must(mpi.ReduceValue(c, n, mpi.Max, 1))(t))
	require.ErrorIs(t, errOf(mpi.AllreduceValue(c, n, mpi.Replace)), mpi.ErrOp)
}

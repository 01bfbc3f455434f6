package mpi_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/mpi"
)

var arrayCases = []rankTest{arraysInEveryReduction, arraysOfEveryFamily, arraysMatchTheirNumbers, whatCannotBeReduced}

type (
	velocity [3]float64
	tally    uint8
	tensor   [2][3]tally
)

func arraysInEveryReduction(ctx context.Context, t *testing.T, c *mpi.Comm) {
	reducesArrays[velocity](ctx, t, c, mpi.Max, func(a, b float64) float64 { return max(a, b) })
	mpi.SetPieceBytes(t, 16) // which cuts elements in two
	reducesArrays[tensor](ctx, t, c, mpi.Sum, func(a, b tally) tally { return a + b })
}

// reducesArrays compares each call on arrays A of numbers N with a loop over those numbers.
func reducesArrays[A comparable, N float64 | tally](ctx context.Context, t *testing.T, c *mpi.Comm, op mpi.Op, combine func(a, b N) N) {
	ranks, me, counts := c.Size(), c.Rank(), series(0, c.Size())
	limit := 256
	if underInit {
		limit /= ranks // Open MPI's own sums of bytes saturate
	}
	inputOf := func(rank int) []A {
		random, input := rand.New(rand.NewPCG(7, uint64(rank))), make([]A, 4*ranks)
		numbers := raw.Slice[N](raw.Bytes(input))
		for i := range numbers {
			numbers[i] = N(random.IntN(limit))
		}
		return input
	}
	over := func(ranks int) []A {
		result := make([]A, 4*c.Size())
		numbers := raw.Slice[N](raw.Bytes(result))
		for rank := range ranks {
			for i, n := range raw.Slice[N](raw.Bytes(inputOf(rank))) {
				numbers[i] = combine(numbers[i], n)
			}
		}
		return result
	}
	send, all, atRoot := inputOf(me), over(ranks), over(map[bool]int{true: ranks}[me == 1])
	done := func(r *mpi.Request, err error) error { return errors.Join(err, mpi.WaitAll(ctx, r)) }
	for _, form := range []struct {
		want          []A
		call, started func(recv []A) error
	}{
		{all, func(r []A) error { copy(r, send); return mpi.Allreduce(c, r, r, op) }, func(r []A) error { return done(mpi.Iallreduce(c, send, r, op)) }},
		{atRoot, func(r []A) error { return mpi.Reduce(c, send, r, op, 1) }, func(r []A) error { return done(mpi.Ireduce(c, send, r, op, 1)) }},
		{over(me + 1), func(r []A) error { return mpi.Scan(c, send, r, op) }, func(r []A) error { return done(mpi.Iscan(c, send, r, op)) }},
		{over(me), func(r []A) error { return mpi.Exscan(c, send, r, op) }, func(r []A) error { return done(mpi.Iexscan(c, send, r, op)) }},
		{
			all[4*me:][:4], func(r []A) error { return mpi.ReduceScatterBlock(c, send, r, op) },
			func(r []A) error { return done(mpi.IreduceScatterBlock(c, send, r, op)) },
		},
		{
			all[me*(me-1)/2:][:me], func(r []A) error { return mpi.ReduceScatter(c, send, r, counts, op) },
			func(r []A) error { return done(mpi.IreduceScatter(c, send, r, counts, op)) },
		},
	} {
		for _, call := range []func([]A) error{form.call, form.started} {
			recv := make([]A, len(form.want))
			require.NoError(t, call(recv))
			require.Equal(t, form.want, recv)
		}
	}
	require.Equal(t, all[0], must(mpi.AllreduceValue(c, send[0], op))(t))
	require.Equal(t, atRoot[0], must(mpi.ReduceValue(c, send[0], op, 1))(t))
	require.Equal(t, over(me + 1)[0], must(mpi.ScanValue(c, send[0], op))(t))
	require.Equal(t, over(me)[0], must(mpi.ExscanValue(c, send[0], op))(t))
}

func arraysOfEveryFamily(_ context.Context, t *testing.T, c *mpi.Comm) {
	type best mpi.Loc[float64]
	me, last := c.Rank(), c.Size()-1
	require.Equal(t, [2]bool{true, false}, must(mpi.AllreduceValue(c, [2]bool{true, me == 0}, mpi.LAnd))(t))
	require.Equal(t, [1]complex64{complex(0, float32(c.Size()))}, must(mpi.AllreduceValue(c, [1]complex64{1i}, mpi.Sum))(t))
	own := [2]best{{float64(me), int32(me)}, {-float64(me), int32(me)}}
	require.Equal(t, [2]best{{0, 0}, {-float64(last), int32(last)}}, must(mpi.AllreduceValue(c, own, mpi.MinLoc))(t))
	if !underInit {
		least := must(mpi.AllreduceValue(c, velocity{1, map[bool]float64{true: math.NaN()}[me == last]}, mpi.Min))(t)
		require.True(t, least[0] == 1 && math.IsNaN(least[1]))
	}
}

// As in MPI, only the numbers must agree, so the checker lets these pass.
func arraysMatchTheirNumbers(_ context.Context, t *testing.T, c *mpi.Comm) {
	send, recv := slices.Repeat([]float64{1, 2, 3}, c.Size()), make([]float64, 3)
	if c.Rank() == 0 {
		arrays := func(numbers []float64) []velocity { return raw.Slice[velocity](raw.Bytes(numbers)) }
		require.NoError(t, mpi.ReduceScatter(c, arrays(send), arrays(recv), slices.Repeat([]int{1}, c.Size()), mpi.Sum))
		require.NoError(t, mpi.Allreduce(c, arrays(recv), arrays(recv), mpi.Max))
	} else {
		require.NoError(t, mpi.ReduceScatter(c, send, recv, slices.Repeat([]int{3}, c.Size()), mpi.Sum))
		require.NoError(t, mpi.Allreduce(c, recv, recv, mpi.Max))
	}
	require.EqualValues(t, 3*c.Size(), recv[2])
}

func whatCannotBeReduced(_ context.Context, t *testing.T, c *mpi.Comm) {
	type pair struct{ X, Y int32 } // as a Loc is laid out
	err := errOf(mpi.AllreduceValue(c, [2]pair{}, mpi.MinLoc))
	require.ErrorIs(t, err, mpi.ErrOp)
	require.ErrorContains(t, err, "MinLoc cannot combine elements of type [2]mpi_test.pair: an Op takes booleans, numbers, Locs, or arrays of those")
	require.ErrorIs(t, errOf(mpi.AllreduceValue(c, velocity{}, mpi.BAnd)), mpi.ErrOp)
	require.ErrorIs(t, errOf(mpi.AllreduceValue(c, "text", mpi.Sum)), mpi.ErrType)
	require.ErrorIs(t, errOf(mpi.ScanValue(c, [0]int{}, mpi.Sum)), mpi.ErrType)
	require.ErrorIs(t, mpi.ReduceScatter(c, [][1]*int{{}}, nil, series(0, c.Size()), mpi.Sum), mpi.ErrType)
	require.ErrorIs(t, mpi.ReduceScatterBlock(c, []struct{}{{}}, nil, mpi.Sum), mpi.ErrType)
	require.ErrorContains(t, mpi.Allreduce(c, make([]velocity, 2), make([]velocity, 1), mpi.Sum), "recv has 1 elements, but must have 2")

	w := must(mpi.AllocRemote[pair](c, 1))(t)
	require.ErrorIs(t, mpi.Accumulate(w, []pair{{}}, 0, 0, mpi.Replace), mpi.ErrOp)
	require.ErrorIs(t, mpi.FetchAndOp(w, pair{}, new(pair), 0, 0, mpi.NoOp), mpi.ErrOp)
	require.NoError(t, w.Free())
}

func arraysInAtomics(_ context.Context, t *testing.T, c *mpi.Comm) {
	addsArrays(t, c, velocity{1, 2, 3}, velocity{2, 4, 6})
	addsArrays(t, c, [2][1]int32{{-1}, {2}}, [2][1]int32{{-2}, {4}}) // as long as the integer that a network adds
}

func addsArrays[A comparable](t *testing.T, c *mpi.Comm, one, two A) {
	var zero, old A
	target := (c.Rank() + c.Size()/2) % c.Size()
	w := must(mpi.AllocRemote[A](c, 5))(t)
	copy(w.Local(), []A{one, one, zero, one, one})
	require.NoError(t, w.Fence())
	require.NoError(t, mpi.Accumulate(w, []A{one, one}, target, 1, mpi.Sum))
	require.NoError(t, mpi.AccumulateView(w, []A{zero, one}, mpi.View{}, target, mpi.Indexed([]int{4, 0}), mpi.Sum))
	require.NoError(t, mpi.FetchAndOp(w, one, &old, target, 3, mpi.Sum))
	require.NoError(t, w.Fence())
	require.Equal(t, []A{two, two, one, two, one}, w.Local())
	require.Equal(t, one, old)
	require.NoError(t, w.Free())
}

package mpi_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/mpi"
)

var graphCases = []rankTest{graphOfLaterRanks, repeatedEdgesKeepTheirOrder, neighborsInAGrid, groupAlone}

// Each rank sends to all later ones, so the first has no source and the last no dest.
func graphOfLaterRanks(ctx context.Context, t *testing.T, c *mpi.Comm) {
	me := c.Rank()
	sources, dests := series(0, me), series(me+1, c.Size()-me-1)
	graph := must(c.DistGraphCreate(sources, dests))(t)
	g := must(graph.Dup())(t)
	from, to := g.Neighbors()
	require.True(t, slices.Equal(sources, from) && slices.Equal(dests, to))

	ins, outs := slices.Repeat([]int{1}, me), slices.Repeat([]int{1}, len(dests))
	mine := slices.Repeat([]int{me}, len(dests))
	done := func(r *mpi.Request, err error) error { return errOf(must(r, err)(t).Wait(ctx)) }
	for _, collect := range []func(got []int) error{
		func(got []int) error { return mpi.NeighborAllgather(g, []int{me}, got) },
		func(got []int) error { return mpi.NeighborAllgatherv(g, []int{me}, got, ins) },
		func(got []int) error { return mpi.NeighborAlltoall(g, mine, got) },
		func(got []int) error { return mpi.NeighborAlltoallv(g, mine, outs, got, ins) },
		func(got []int) error { return done(mpi.IneighborAllgather(g, []int{me}, got)) },
		func(got []int) error { return done(mpi.IneighborAllgatherv(g, []int{me}, got, ins)) },
		func(got []int) error { return done(mpi.IneighborAlltoall(g, mine, got)) },
		func(got []int) error { return done(mpi.IneighborAlltoallv(g, mine, outs, got, ins)) },
	} {
		got := slices.Repeat([]int{-1}, me)
		require.NoError(t, collect(got))
		require.Equal(t, sources, got)
	}
	require.ErrorIs(t, mpi.NeighborAllgather(g, []int{me}, make([]int, me+1)), mpi.ErrCount)
	require.ErrorIs(t, mpi.NeighborAllgather(c, mine, nil), mpi.ErrTopology)
	require.ErrorIs(t, errOf(c.DistGraphCreate([]int{-1}, nil)), mpi.ErrRank)
	if !underInit {
		require.ErrorIs(t, errOf(c.DistGraphCreate(sources, nil)), mpi.ErrTopology)
	}
	require.NoError(t, g.Free())
	require.NoError(t, graph.Free())
}

// Rank 0 has three edges to rank 1, with one to itself among them. No other rank has a repeated source.
func repeatedEdgesKeepTheirOrder(ctx context.Context, t *testing.T, c *mpi.Comm) {
	var sources, dests, want []int
	switch c.Rank() {
	case 0:
		sources, dests, want = []int{1, 0}, []int{1, 0, 1, 1}, []int{10, 1}
	case 1:
		sources, dests, want = []int{0, 0, 1, 0}, []int{0, 1}, []int{0, 2, 11, 3}
	}
	g := must(c.DistGraphCreate(sources, dests))(t)
	requireEachAlltoall(ctx, t, g, series(10*c.Rank(), len(dests)), want)
	require.NoError(t, g.Free())
}

// requireEachAlltoall sends one element to each neighbor, in each of the four ways.
func requireEachAlltoall(ctx context.Context, t *testing.T, c *mpi.Comm, send, want []int) {
	outs, ins := slices.Repeat([]int{1}, len(send)), slices.Repeat([]int{1}, len(want))
	done := func(r *mpi.Request, err error) error { return errOf(must(r, err)(t).Wait(ctx)) }
	for i, exchange := range []func(got []int) error{
		func(got []int) error { return mpi.NeighborAlltoall(c, send, got) },
		func(got []int) error { return mpi.NeighborAlltoallv(c, send, outs, got, ins) },
		func(got []int) error { return done(mpi.IneighborAlltoall(c, send, got)) },
		func(got []int) error { return done(mpi.IneighborAlltoallv(c, send, outs, got, ins)) },
	} {
		got := slices.Repeat([]int{-1}, len(want))
		require.NoError(t, exchange(got))
		require.True(t, slices.Equal(want, got), "form %d gave %v, not %v", i, got, want)
	}
}

// What a rank sends ahead must arrive from behind, even where both neighbors are one rank.
func neighborsInAGrid(ctx context.Context, t *testing.T, c *mpi.Comm) {
	for _, wraps := range []bool{false, !underInit} { // under Init, the order is the library's
		grid := must(c.CartCreate([]int{c.Size(), 1}, []bool{wraps, wraps}))(t)
		neighbors, _ := grid.Neighbors()
		want := make([]int, 4)
		for i, rank := range neighbors {
			if want[i] = 10*rank + (i ^ 1); rank == mpi.ProcNull {
				want[i] = -1
			}
		}
		requireEachAlltoall(ctx, t, grid.Comm, series(10*c.Rank(), 4), want)
		require.NoError(t, grid.Free())
	}
}

func groupAlone(_ context.Context, t *testing.T, c *mpi.Comm) {
	g := must(must(c.Group())(t).Incl(1, 0))(t)
	require.ErrorIs(t, errOf(c.CreateGroup(g, -1)), mpi.ErrTag)
	pair := must(c.CreateGroup(g, 7))(t)
	if c.Rank() > 1 {
		require.Nil(t, pair)
		return
	}
	require.Equal(t, []int{1, 0}, must(mpi.AllgatherValue(pair, c.Rank()))(t))
	require.NoError(t, pair.Free())
}

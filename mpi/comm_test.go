package mpi_test

import (
	"context"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/mpi"
)

func TestCommunicators(t *testing.T) { onRanks(t, 5, split, groups, grid, window, windowTooLarge) }

func TestCommunicatorsAreGivenBack(t *testing.T) {
	onRanks(t, 1, func(ctx context.Context, t *testing.T, c *mpi.Comm) {
		for range 2500 { // more than MPICH has
			dup := must(c.Dup())(t)
			r := must(mpi.Irecv(dup, []int{0}, 0, 0))(t)
			require.NoError(t, dup.Free())
			r.Cancel()
			require.ErrorIs(t, errOf(r.Wait(ctx)), mpi.ErrCancelled)
		}
		w := must(mpi.AllocShared[int](c, 3))(t)
		require.Len(t, must(w.Slice(0))(t), 3)
		require.NoError(t, w.Fence())
		require.NoError(t, w.Free())
	})
}

// membersOf returns the rank in parent of each rank of c.
func membersOf(t *testing.T, c, parent *mpi.Comm) []int {
	t.Helper()
	members := make([]int, c.Size())
	require.NoError(t, mpi.Allgather(c, []int{parent.Rank()}, members))
	return members
}

func split(_ context.Context, t *testing.T, c *mpi.Comm) {
	color := []int{0, 1, 0, 1, mpi.Undefined}[c.Rank()]
	half := must(c.Split(color, -c.Rank()))(t)
	if color == mpi.Undefined {
		require.Nil(t, half)
	} else {
		require.Equal(t, []int{2 + color, color}, membersOf(t, half, c))
	}
	require.ErrorIs(t, errOf(c.Split(-1, 0)), mpi.ErrArg)
	require.ErrorIs(t, errOf(c.Split(0, 1<<32)), mpi.ErrArg)
}

func groups(_ context.Context, t *testing.T, c *mpi.Comm) {
	all := must(c.Group())(t)
	incl := func(ranks ...int) mpi.Group { return must(all.Incl(ranks...))(t) }
	a, b := incl(3, 1, 4), must(all.Excl(0, 3))(t)
	require.Equal(t, c.Rank(), all.Rank())
	require.True(t, b.Equal(incl(1, 2, 4)))
	require.True(t, a.Union(b).Equal(incl(3, 1, 4, 2)))
	require.True(t, a.Intersection(b).Equal(incl(1, 4)))
	require.True(t, a.Difference(b).Equal(incl(3)))
	require.False(t, a.Equal(incl(1, 3, 4)))
	require.Equal(t, 0, must(a.Translate(1, b))(t))
	require.Equal(t, mpi.Undefined, must(a.Translate(0, b))(t))
	require.Equal(t, mpi.ProcNull, must(a.Translate(mpi.ProcNull, b))(t))
	require.Nil(t, must(c.Create(mpi.Group{}))(t))
	require.ErrorIs(t, errOf(all.Incl(1, 1)), mpi.ErrRank)
	require.ErrorIs(t, errOf(all.Excl(5)), mpi.ErrRank)

	sub := must(c.Create(a))(t)
	if a.Rank() == mpi.Undefined {
		require.Nil(t, sub)
		return
	}
	require.Equal(t, []int{3, 1, 4}, membersOf(t, sub, c))
	require.True(t, must(sub.Group())(t).Equal(a))
	require.ErrorIs(t, errOf(sub.Create(b)), mpi.ErrArg)
}

func grid(_ context.Context, t *testing.T, c *mpi.Comm) {
	require.Equal(t, []int{4, 3}, must(mpi.DimsCreate(12, 0, 0))(t))
	require.Equal(t, []int{3, 2, 2}, must(mpi.DimsCreate(12, 0, 2, 0))(t))
	for _, dims := range [][]int{{5, 0}, {2, 2}, {-1, 0}, {}} {
		require.ErrorIs(t, errOf(mpi.DimsCreate(12, dims...)), mpi.ErrDims)
	}
	require.ErrorIs(t, errOf(c.CartCreate([]int{2, 3}, nil)), mpi.ErrDims)
	require.ErrorIs(t, errOf(c.CartCreate([]int{2, 2}, []bool{true})), mpi.ErrDims)

	require.Empty(t, must(mpi.DimsCreate(1))(t))
	point := must(c.CartCreate(nil, nil))(t)
	require.Equal(t, c.Rank() == 0, point != nil, "a grid of no dimensions has one rank")
	require.Empty(t, point.Coords())
	require.NoError(t, point.Free())

	cart, me := must(c.CartCreate([]int{2, 2}, []bool{false, true}))(t), c.Rank()
	if me == 4 {
		require.Nil(t, cart)
		return
	}
	require.Equal(t, []int{me / 2, me % 2}, cart.Coords())
	require.Equal(t, []int{1, 0}, must(cart.CoordsOf(2))(t))
	require.Equal(t, 3, must(cart.RankAt(1, -1))(t))
	for dim, want := range [][4][2]int{
		{{mpi.ProcNull, 2}, {mpi.ProcNull, 3}, {0, mpi.ProcNull}, {1, mpi.ProcNull}},
		{{1, 1}, {0, 0}, {3, 3}, {2, 2}},
	} {
		source, dest, err := cart.Shift(dim, 1)
		require.NoError(t, err)
		require.Equal(t, want[me], [2]int{source, dest})
	}
	require.Equal(t, 1, must(cart.Sub(false, false))(t).Size())
	row := must(cart.Sub(false, true))(t)
	require.Equal(t, []int{me &^ 1, me | 1}, membersOf(t, row.Comm, c))
	require.Equal(t, []int{2}, row.Dims())
	require.Equal(t, []bool{true}, row.Periodic())
}

func window(_ context.Context, t *testing.T, c *mpi.Comm) {
	node := must(c.SplitNode())(t)
	me, size := node.Rank(), node.Size()
	w := must(mpi.AllocShared[int](node, 1000*me))(t)
	next := must(w.Slice((me + 1) % size))(t)
	require.Equal(t, make([]int, 1000*((me+1)%size)), append([]int{}, next...))
	copy(next, slices.Repeat([]int{me}, len(next)))
	require.NoError(t, w.Fence())
	mine := must(w.Slice(me))(t)
	require.True(t, slices.Equal(slices.Repeat([]int{me - 1}, 1000*me), mine))
	require.ErrorIs(t, errOf(w.Slice(size)), mpi.ErrRank)

	require.NoError(t, w.Free())
	require.ErrorIs(t, errOf(w.Slice(0)), mpi.ErrWin)
	require.ErrorIs(t, w.Fence(), mpi.ErrWin)
	again := must(mpi.AllocShared[int](node, 1000*me))(t) // which would take the same addresses
	if me > 0 {
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
		require.Panics(t, func() { mine[0] = 1 })
	}
	require.NoError(t, again.Free())
}

func windowTooLarge(_ context.Context, t *testing.T, c *mpi.Comm) {
	node := must(c.SplitNode())(t)
	n := 0
	if node.Rank() == 0 {
		n = 1 << 50
	}
	require.ErrorIs(t, errOf(mpi.AllocShared[byte](node, n)), mpi.ErrNoMem)
	require.ErrorIs(t, errOf(mpi.AllocShared[byte](node, -1)), mpi.ErrCount)
	require.ErrorIs(t, errOf(mpi.AllocShared[*int](node, 1)), mpi.ErrType)
}

package mpi_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/mpi"
)

var userOpCases = []rankTest{userOpsKeepTheOrderOfRanks, userOpsSideBySide, userOpThatPanics}

func TestUserReductions(t *testing.T) {
	// MPICH then runs its nonblocking algorithm, which any thread that polls may advance.
	t.Setenv("MPIR_CVAR_ALLREDUCE_INTRA_ALGORITHM", "nb")
	onRanks(t, 2, func(ctx context.Context, t *testing.T, c *mpi.Comm) {
		for _, oversubscribed := range []bool{false, true} {
			mpi.SetOversubscribed(t, oversubscribed)
			runCases(ctx, t, c, userOpCases)
		}
	})
}

// Open MPI 5 has algorithms of its own for several ranks on each of several hosts.
func TestUserReductionsOnTwoHosts(t *testing.T) { onTwoHosts(t, userOpCases...) }

// An affine map is x → A·x + B. Composing them is associative, and not commutative.
type affine struct {
	A int32
	B int64
}

func userOpsKeepTheOrderOfRanks(_ context.Context, t *testing.T, c *mpi.Comm) {
	for _, n := range []int{0, 3, 400000} {
		combines(t, c, n, func(rank, i int) affine { return affine{int32(rank + 2), int64(i + rank)} },
			mpi.UserOp[affine]{Func: func(f, g affine) affine { return affine{f.A * g.A, int64(g.A)*f.B + g.B} }})
	}
	combines(t, c, 5000, func(rank, i int) uint16 { return uint16(rank * i) },
		mpi.UserOp[uint16]{Func: func(a, b uint16) uint16 { return a ^ b }, Commutative: true})
	combines(t, c, 2, func(rank, i int) string { return fmt.Sprint(rank, i) },
		mpi.UserOp[string]{Func: func(a, b string) string { return a + b }})

	counts := []map[int]int{{c.Rank(): 1}}
	require.NoError(t, mpi.AllreduceFunc(c, counts, counts, mpi.UserOp[map[int]int]{Func: func(a, b map[int]int) map[int]int {
		maps.Copy(a, b)
		return a
	}}))
	require.Len(t, counts[0], c.Size())
	require.ErrorIs(t, mpi.AllreduceFunc(c, counts, counts, mpi.UserOp[map[int]int]{}), mpi.ErrOp)
}

func combines[T comparable](t *testing.T, c *mpi.Comm, n int, of func(rank, i int) T, op mpi.UserOp[T]) {
	over := func(from, to int) []T {
		result := make([]T, n)
		for i := range result {
			result[i] = of(from, i)
			for rank := from + 1; rank < to; rank++ {
				result[i] = op.Func(result[i], of(rank, i))
			}
		}
		return result
	}
	me := c.Rank()
	send, recv := over(me, me+1), make([]T, n)
	require.NoError(t, mpi.ReduceFunc(c, send, recv, op, 1))
	require.True(t, me != 1 || slices.Equal(recv, over(0, c.Size())))
	require.NoError(t, mpi.ScanFunc(c, send, recv, op))
	require.True(t, slices.Equal(recv, over(0, me+1)))
	require.NoError(t, mpi.ExscanFunc(c, send, recv, op))
	require.True(t, slices.Equal(recv, over(0, me)), "rank 0's is left as it was")
	require.NoError(t, mpi.AllreduceFunc(c, send, send, op))
	require.True(t, slices.Equal(send, over(0, c.Size())))
}

// Each reduction must get its own function, whether the thread that MPI calls it on
// is in the other reduction, or is polling for a receive.
func userOpsSideBySide(ctx context.Context, t *testing.T, c *mpi.Comm) {
	const rounds, n = 10, 20_000
	var reducers, receiver errgroup.Group
	receiver.Go(func() error { return errOf(mpi.Recv(ctx, c, []int{0}, c.Rank(), 0)) })
	for _, f := range []func(a, b int) int{func(a, b int) int { return a + b }, func(a, b int) int { return max(a, b) }} {
		own, want := must(c.Dup())(t), 1
		for rank := 1; rank < c.Size(); rank++ {
			want = f(want, rank+1)
		}
		reducers.Go(func() error {
			for range rounds {
				buf := slices.Repeat([]int{c.Rank() + 1}, n)
				if err := mpi.AllreduceFunc(own, buf, buf, mpi.UserOp[int]{Func: f, Commutative: true}); err != nil {
					return err
				}
				assert.Equal(t, []int{want}, slices.Compact(buf))
			}
			return own.Free()
		})
	}
	require.NoError(t, reducers.Wait())
	require.NoError(t, mpi.Send(c, []int{0}, c.Rank(), 0))
	require.NoError(t, receiver.Wait())
}

func userOpThatPanics(_ context.Context, t *testing.T, c *mpi.Comm) {
	buf := []int{1}
	err := mpi.ReduceFunc(c, buf, buf, mpi.UserOp[int]{Func: func(int, int) int { panic("no such sum") }}, 0)
	if underInit { // only where the function ran
		require.True(t, must(mpi.AllreduceValue(c, err != nil, mpi.LOr))(t))
	} else {
		require.ErrorContains(t, err, "no such sum")
	}
	require.NoError(t, c.Barrier())
}

package mpi_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/mpi"
)

// A twoBufferCall is a call with a send and a receive buffer, whose lengths are
// given in shares of n elements.
type twoBufferCall struct {
	name       string
	send, recv int
	call       func(send, recv []int) error
	inPlaceAt  int // the offset from send to recv, in shares, that is never refused
}

func twoBufferCalls(ctx context.Context, c *mpi.Comm, n int) []twoBufferCall {
	me, size := c.Rank(), c.Size()
	counts := slices.Repeat([]int{n}, size)
	return []twoBufferCall{
		{"Sendrecv", 1, 1, func(s, r []int) error {
			return errOf(mpi.Sendrecv(ctx, c, s, (me+1)%size, 0, r, (me+size-1)%size, 0))
		}, 0},
		{"Gather", 1, size, func(s, r []int) error { return mpi.Gather(c, s, r, 0) }, -me},
		{"Gatherv", 1, size, func(s, r []int) error { return mpi.Gatherv(c, s, r, counts, 0) }, -me},
		{"Scatter", size, 1, func(s, r []int) error { return mpi.Scatter(c, s, r, 0) }, me},
		{"Scatterv", size, 1, func(s, r []int) error { return mpi.Scatterv(c, s, counts, r, 0) }, me},
		{"Allgather", 1, size, func(s, r []int) error { return mpi.Allgather(c, s, r) }, -me},
		{"Allgatherv", 1, size, func(s, r []int) error { return mpi.Allgatherv(c, s, r, counts) }, -me},
		{"Alltoall", size, size, func(s, r []int) error { return mpi.Alltoall(c, s, r) }, 0},
		{"Alltoallv", size, size, func(s, r []int) error { return mpi.Alltoallv(c, s, counts, r, counts) }, 0},
		{"Reduce", 1, 1, func(s, r []int) error { return mpi.Reduce(c, s, r, mpi.Sum, 0) }, 0},
		{"Allreduce", 1, 1, func(s, r []int) error { return mpi.Allreduce(c, s, r, mpi.Sum) }, 0},
		{"Scan", 1, 1, func(s, r []int) error { return mpi.Scan(c, s, r, mpi.Sum) }, 0},
		{"Exscan", 1, 1, func(s, r []int) error { return mpi.Exscan(c, s, r, mpi.Sum) }, 0},
		{"ReduceScatterBlock", size, 1, func(s, r []int) error { return mpi.ReduceScatterBlock(c, s, r, mpi.Sum) }, 0},
		{"ReduceScatter", size, 1, func(s, r []int) error { return mpi.ReduceScatter(c, s, r, counts, mpi.Sum) }, 0},
	}
}

// checkOverlap makes the call with recv some elements after send in one array,
// and requires what separate buffers give. If that is refused, it requires that
// nothing was touched, and joins the other ranks' call with separate buffers.
func (b twoBufferCall) checkOverlap(t *testing.T, c *mpi.Comm, n, offset int) (refused bool) {
	t.Helper()
	whole := c.Size() * n
	memory := series(c.Rank()*1_000_000, 3*whole)
	before := slices.Clone(memory)
	send, recv := memory[whole:][:b.send*n], memory[whole+offset:][:b.recv*n]

	want := slices.Clone(memory)
	require.NoError(t, b.call(slices.Clone(send), want[whole+offset:][:b.recv*n]), b.name)
	err := b.call(send, recv)
	if refused = errors.Is(err, mpi.ErrBuffer); refused {
		require.True(t, slices.Equal(before, memory), b.name)
		err = b.call(slices.Clone(send), recv)
	}
	require.NoError(t, err, b.name)
	require.True(t, slices.Equal(want, memory), "%s of %d elements a rank, with recv %d after send", b.name, n, offset)
	return refused
}

func everyOverlap(ctx context.Context, t *testing.T, c *mpi.Comm) {
	for _, n := range []int{2, 1 << 15} {
		for _, b := range twoBufferCalls(ctx, c, n) {
			for _, offset := range []int{-n / 2, 0, 1, n - 1, b.send*n - 1, 1 - b.recv*n} {
				b.checkOverlap(t, c, n, offset)
			}
		}
	}
}

// MPI wants all ranks or none to work in place, which no rank can check.
func inPlaceOnSomeRanks(ctx context.Context, t *testing.T, c *mpi.Comm) {
	for _, n := range []int{2, 1 << 15} {
		for _, b := range twoBufferCalls(ctx, c, n) {
			for parity := range 2 {
				offset := b.send * n
				if c.Rank()%2 == parity {
					offset = b.inPlaceAt * n
				}
				require.False(t, b.checkOverlap(t, c, n, offset), b.name)
			}
		}
	}
}

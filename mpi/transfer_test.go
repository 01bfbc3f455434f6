package mpi_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/mpi"
	"github.com/millrace-hpc/millrace/mpi/mpitest"
)

func TestRing(t *testing.T) {
	mpitest.Run(t, 3, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
		me, n := world.Rank(), world.Size()
		r, err := mpi.Isend(world, make([]byte, 1<<20+me), (me+1)%n, 1)
		require.NoError(t, err)
		got, status, err := mpi.RecvAlloc[byte](ctx, world, mpi.AnySource, mpi.AnyTag)
		require.NoError(t, err)
		require.Len(t, got, 1<<20+status.Source)
		require.NoError(t, mpi.WaitAll(ctx, r))
		sum := []int{me}
		require.NoError(t, mpi.Allreduce(world, sum, sum, mpi.Sum))
		require.Equal(t, 3, sum[0])
	})
}

package collectives

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/mpi"
	"github.com/millrace-hpc/millrace/mpi/mpitest"
)

// On one host the channel makes no call to MPI, and MPICH serves an atomic only while its target does.
func TestRankThatWaitsInTheChannelServesAtomics(t *testing.T) {
	mpitest.Run(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
		const atomics = 10_000 // were only the supervisor to poll, they would take a quarter of an hour
		g, err := Open(world)
		require.NoError(t, err)
		counter, err := mpi.AllocRemote[int64](world, 1)
		require.NoError(t, err)
		if g.Rank() == 0 {
			require.NoError(t, counter.LockShared(1))
			for want := range int64(atomics) {
				var old int64
				require.NoError(t, mpi.FetchAndOp(counter, 1, &old, 1, 0, mpi.Sum))
				require.NoError(t, counter.Flush(1))
				require.Equal(t, want, old)
			}
			require.NoError(t, counter.Unlock(1))
		}
		require.NoError(t, Barrier(ctx, g.Key("done")))
		require.NoError(t, counter.Free())
		require.NoError(t, g.Close())
	})
}

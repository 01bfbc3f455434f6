package bench

import (
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/zerotest"
	"github.com/millrace-hpc/millrace/mpi"
	"github.com/millrace-hpc/millrace/mpi/mpitest"
)

// Both ranks sweep in step, since a call that is not refused needs them both.
func TestZeroValues(t *testing.T) {
	mpitest.Run(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
		all, err := collectives.Open(world)
		require.NoError(t, err)
		zerotest.Sweep{
			Funcs: []any{Names, MPINames, Summary, Defaults, MPI, Channel},
			Good: func(*testing.T) []any {
				report := &Report{Unit: "us", Rows: []Row{{Bytes: 1, Average: 1}}}
				return []any{ctx, world, all, brief("latency"), report, io.Discard, 2, "latency", zerotest.Named("format", "svg")}
			},
		}.Run(t)
		assert.NoError(t, all.Close())
	})
}

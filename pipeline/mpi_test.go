package pipeline

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/mpi"
	"github.com/millrace-hpc/millrace/mpi/mpitest"
)

func TestOverMPI(t *testing.T) {
	mpitest.Run(t, 4, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
		group, err := collectives.Open(world)
		require.NoError(t, err)
		network := slices.Concat(radixNet(t, 256, 5), randomNetwork(t, 256, 4, 0))
		inputs := randomInputs[float32](t, 1000, 256)
		for _, options := range []Options[float32]{{Sample: inputs}, {Stages: 2, Batch: 150, Fold: true}} {
			r := rig[float32]{network: network, options: options}
			require.NoError(t, r.rank(ctx, group, func(ctx context.Context, p *Pipeline[float32]) {
				out, err := p.Infer(ctx, inputs)
				require.NoError(t, err)
				requireReference(t, network, inputs, out)
			}))
		}
		require.NoError(t, group.Close())
	})
}

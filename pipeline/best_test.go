package pipeline

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/kernel/topk"
	"github.com/millrace-hpc/millrace/sparse"
)

func TestTheLastStageFindsTheBestClasses(t *testing.T) {
	network, inputs := randomNetwork(t, 64, 4, -0.05), randomInputs[float32](t, 300, 64)
	var want sparse.Best[float32]
	rig[float32]{ranks: 1, network: network}.run(t, func(ctx context.Context, p *Pipeline[float32]) {
		out, err := p.Infer(ctx, inputs)
		require.NoError(t, err)
		require.NotEmpty(t, out.Live)
		want = topk.Find(out.Values, out.Width, 3)
	})
	for _, only := range []bool{false, true} {
		options := Options[float32]{Top: 3, CategoriesOnly: only, Stages: 2, Batch: 7}
		rig[float32]{ranks: 4, network: network, options: options}.run(t, func(ctx context.Context, p *Pipeline[float32]) {
			out, err := p.Infer(ctx, inputs)
			require.NoError(t, err)
			require.Equal(t, want, out.Best)
			require.Equal(t, only, len(out.Values) == 0)
		})
	}
}

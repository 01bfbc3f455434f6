package pipeline

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

func TestFoldMatchesTheReference(t *testing.T) {
	const width = 256
	inputs := randomInputs[float32](t, 300, width)
	for name, network := range map[string]sparse.Stack{
		"all merges":     radixNet(t, width, 9),
		"nothing merges": randomNetwork(t, width, 5, 0),
		"both":           slices.Concat(randomNetwork(t, width, 2, 0), radixNet(t, width, 3), randomNetwork(t, width, 2, 0.1), radixNet(t, width, 1)),
	} {
		t.Run(name, func(t *testing.T) {
			for _, shape := range [][2]int{{1, 0}, {3, 0}, {4, 2}, {3, 1}} {
				r := rig[float32]{ranks: shape[0], network: network, options: Options[float32]{Fold: true, Stages: shape[1], Sample: inputs}}
				out, _ := r.infer(t, inputs)
				requireReference(t, network, inputs, out)
			}
		})
	}
}

func TestFoldComputesIdenticalRowsOnce(t *testing.T) {
	// The rows are all different until the cap of the second layer makes them the same.
	const rows, layers = 1000, 300
	network := slices.Repeat(sparse.Stack{diagonal(8, 1, 0)}, layers)
	network[1] = diagonal(8, 1, 0)
	network[1].Cap = 1
	var values []float32
	for i := range rows {
		values = append(values, float32(i+1))
	}
	inputs := column(8, values...)

	var work atomic.Int64
	r := rig[float32]{ranks: 1, network: network, options: Options[float32]{Fold: true, Sample: inputs, Batch: rows}}
	r.tamper = func(_ int, _ *rig[float32], d stage.Device[float32]) stage.Device[float32] {
		return hooked[float32]{paced(d, time.Millisecond), func(job stage.Job[float32], do func() (time.Duration, error)) (time.Duration, error) {
			for _, part := range job.In {
				work.Add(int64(len(part.IDs) * (job.End - job.First)))
			}
			return do()
		}}
	}
	r.run(t, func(ctx context.Context, p *Pipeline[float32]) {
		work.Store(0)
		out, err := p.Infer(ctx, inputs)
		require.NoError(t, err)
		requireReference(t, network, inputs, out)
		require.EqualValues(t, 2*rows+layers-2, work.Load())

		// Twins among the inputs, of which one later dies and one is a twin again.
		work.Store(0)
		repeats := column(8, 2, -1, 3, 2, -1, 3, 0.5)
		out, err = p.Infer(ctx, repeats)
		require.NoError(t, err)
		requireReference(t, network, repeats, out)
		require.EqualValues(t, 2*4+2*(layers-2), work.Load())
	})
}

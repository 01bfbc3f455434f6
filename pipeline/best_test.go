package pipeline

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/kernel/topk"
	"github.com/millrace-hpc/millrace/internal/stage"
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

// A tightLipped device fails the test if rows of some width ever leave it.
type tightLipped struct {
	stage.Device[float32]
	t     *testing.T
	width int
}

func (d tightLipped) Run(ctx context.Context, job stage.Job[float32]) (time.Duration, error) {
	spent, err := d.Device.Run(ctx, job)
	assert.False(d.t, job.Out.Width == d.width && len(job.Out.Values) > 0)
	return spent, err
}

func TestOnlyTheBestClassesLeaveTheDeviceEvenInTheSample(t *testing.T) {
	const classes = 77
	network, inputs := randomNetwork(t, 64, 2, 0), randomInputs[float32](t, 300, 64)
	last := &sparse.Layer{In: 64, Out: classes, Start: make([]int64, classes+1), Bias: []float64{1}}
	options := Options[float32]{Top: 5, CategoriesOnly: true, Sample: inputs}
	rig[float32]{ranks: 2, network: append(network, last), options: options, tamper: func(_ int, _ *rig[float32], device stage.Device[float32]) stage.Device[float32] {
		return tightLipped{device, t, classes}
	}}.run(t, func(ctx context.Context, p *Pipeline[float32]) {
		out, err := p.Infer(ctx, inputs)
		require.NoError(t, err)
		require.Len(t, out.Best.Classes, 300*5)
	})
}

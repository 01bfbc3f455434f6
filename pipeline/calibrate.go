package pipeline

import (
	"context"
	"slices"
	"time"

	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/pipeline/internal/plan"
	"github.com/millrace-hpc/millrace/sparse"
)

// The layers on which a device is timed.
const (
	trialLayers = 4
	trialWidth  = 512
	trialDegree = 32
)

// calibrate times each kernel of a device that holds no layers. The best of a few
// runs on layers made for it is steadier than one run of each real layer, which
// any interruption would make look costly.
func calibrate[T sparse.Float](ctx context.Context, device stage.Device[T]) (r plan.Rates, err error) {
	if r.Block, err = timeKernel(ctx, device, trialLayer(2*layout.Panel)); err != nil {
		return r, err
	}
	r.Gather, err = timeKernel(ctx, device, trialLayer(1))
	return r, err
}

// trialLayer returns a layer in which each run of sharing neurons has the same sources.
func trialLayer(sharing int) *sparse.Layer {
	const stride = trialWidth / trialDegree
	l := &sparse.Layer{In: trialWidth, Out: trialWidth, Start: []int64{0}}
	for j := range trialWidth {
		run := j / sharing
		for k := range trialDegree {
			l.Source = append(l.Source, int32(k*stride+(run+k*(run/stride)+k*k*(run/stride/stride))%stride))
		}
		l.Start = append(l.Start, int64(len(l.Source)))
	}
	l.Weight = slices.Repeat([]float64{1}, len(l.Source))
	return l
}

func timeKernel[T sparse.Float](ctx context.Context, device stage.Device[T], trial *sparse.Layer) (float64, error) {
	const (
		longEnough = 300 * time.Microsecond
		mostRows   = 1 << 14
		runs       = 4
	)
	l, err := layout.Of(trial)
	if err != nil {
		return 0, err
	}
	for i := range trialLayers {
		if err := device.Load(i, l); err != nil {
			return 0, err
		}
	}
	best := func(rows int) (time.Duration, error) {
		zeros := &sparse.Batch[T]{Width: trialWidth, Start: make([]int64, rows+1)}
		job := stage.Job[T]{
			End: trialLayers, DropFrom: trialLayers, IDsOnly: true,
			In: []stage.Rows[T]{numbered(&stage.Rows[T]{Width: trialWidth, Sparse: zeros}, 0, rows)}, Out: new(stage.Rows[T]),
		}
		times := make([]time.Duration, runs)
		for i := range times {
			var err error
			if times[i], err = device.Run(ctx, job); err != nil {
				return 0, err
			}
		}
		return max(slices.Min(times), 1), nil
	}

	rows := device.Info().TileRows
	spent, err := best(rows)
	for ; err == nil && spent < longEnough && rows < mostRows; spent, err = best(rows) {
		rows *= 2
	}
	for i := 0; i < trialLayers && err == nil; i++ {
		err = device.Unload(i)
	}
	return spent.Seconds() / float64(rows) / float64(trialLayers*trial.Edges()), err
}

package pipeline

import (
	"context"
	"slices"
	"time"

	"github.com/millrace-hpc/millrace/internal/layout"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// The layers on which a device is timed.
const (
	probeLayers = 4
	probeWidth  = 512
	probeDegree = 32
)

// rates are the seconds that a device takes for one edge of one row.
type rates struct{ Block, Gather float64 }

// probe times each kernel of a device that holds no layers. The best of a few
// runs on layers made for it is steadier than one run of each real layer, which
// any interruption would make look costly.
func probe[T sparse.Float](ctx context.Context, device stage.Device[T]) (r rates, err error) {
	if r.Block, err = timeKernel(ctx, device, probeLayer(2*layout.Panel)); err != nil {
		return r, err
	}
	r.Gather, err = timeKernel(ctx, device, probeLayer(1))
	return r, err
}

// probeLayer returns a layer in which each run of sharing neurons has the same sources.
func probeLayer(sharing int) *layout.Layer {
	const stride = probeWidth / probeDegree
	l := &sparse.Layer{In: probeWidth, Out: probeWidth, Start: []int64{0}}
	for j := range probeWidth {
		run := j / sharing
		for k := range probeDegree {
			l.Source = append(l.Source, int32(k*stride+(run+k*(run/stride)+k*k*(run/stride/stride))%stride))
		}
		l.Start = append(l.Start, int64(len(l.Source)))
	}
	l.Weight = slices.Repeat([]float64{1}, len(l.Source))
	return layout.Analyze(l)
}

func timeKernel[T sparse.Float](ctx context.Context, device stage.Device[T], l *layout.Layer) (float64, error) {
	const (
		longEnough = 300 * time.Microsecond
		mostRows   = 1 << 14
		runs       = 4
	)
	for i := range probeLayers {
		if err := device.Load(i, l); err != nil {
			return 0, err
		}
	}
	best := func(rows int) (time.Duration, error) {
		zeros := &sparse.Batch[T]{Width: probeWidth, Start: make([]int64, rows+1)}
		job := stage.Job[T]{
			End: probeLayers, DropFrom: probeLayers, IDsOnly: true,
			In: []stage.Rows[T]{numbered(zeros, 0)}, Out: new(stage.Rows[T]),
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
	for i := 0; i < probeLayers && err == nil; i++ {
		err = device.Unload(i)
	}
	return spent.Seconds() / float64(rows) / float64(probeLayers*l.Edges()), err
}

package pipeline

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/pipeline/internal/plan"
	"github.com/millrace-hpc/millrace/sparse"
)

// trialRuns is how many times anything is timed. The best run counts, since an interruption only adds time.
const trialRuns = 3

// A trial is a job on made-up layers, which is run to time a device.
type trial struct {
	layers []*sparse.Layer
	// entries is the non-zeros of each input row, or zero for dense rows.
	entries int
	// values has the results come to the host.
	values bool
	// wall times the whole job, and not only its kernels.
	wall bool
	// mostRows bounds the rows, of which there is at least a tile.
	mostRows int
}

// trialLayers returns the layers on which to time a shape, in which each run of sharing neurons has the same sources.
func trialLayers(s plan.Shape, sharing int) []*sparse.Layer {
	if !s.InPlace || sharing == 1 {
		return []*sparse.Layer{trialLayer(s, sharing)}
	}
	// Each run shares most of its sources with the next. A layer works in place only after another that could.
	s.In = max(s.Out, s.Degree)
	s.Out = s.In
	scattered := rand.New(rand.NewPCG(1, 2)).Perm(s.In)
	l := wiredLayer(s, sharing, func(first, k int) int { return scattered[(first+k)%s.In] })
	return []*sparse.Layer{l, l}
}

// trialLayer returns a layer of a shape, in which each run of sharing neurons has the same random sources.
func trialLayer(s plan.Shape, sharing int) *sparse.Layer {
	random := rand.New(rand.NewPCG(1, 2))
	return wiredLayer(s, sharing, func(_, k int) int {
		first, end := k*s.In/s.Degree, (k+1)*s.In/s.Degree
		return first + random.IntN(end-first)
	})
}

// wiredLayer asks for the k-th source of each run of sharing neurons, of which it gives the first.
func wiredLayer(s plan.Shape, sharing int, source func(first, k int) int) *sparse.Layer {
	l := &sparse.Layer{In: s.In, Out: s.Out, Start: []int64{0}, Source: make([]int32, 0, s.Out*s.Degree)}
	sources := make([]int32, s.Degree)
	for j := range s.Out {
		if j%sharing == 0 {
			for k := range sources {
				sources[k] = int32(source(j, k))
			}
			slices.Sort(sources)
		}
		l.Source = append(l.Source, sources...)
		l.Start = append(l.Start, int64(len(l.Source)))
	}
	l.Weight = slices.Repeat([]float64{1 / float64(s.Degree)}, len(l.Source))
	return l
}

// spread returns a layer that makes rows of a width from single numbers, so that next to nothing is uploaded.
func spread(width int) *sparse.Layer { return trialLayer(plan.Shape{In: 1, Out: width, Degree: 1}, 1) }

// sink returns a layer that takes rows of a width, and does next to nothing with them.
func sink(width int) *sparse.Layer { return trialLayer(plan.Shape{In: width, Out: 1, Degree: 1}, 1) }

// A trialRunner runs trials on a device. After an error it runs no more, and returns zeros.
type trialRunner[T sparse.Float] struct {
	device stage.Device[T]
	first  int // an index that is past the network's layers
	err    error
}

// perRow returns a trial's seconds for each row, on enough rows to hide the cost of starting.
func (r *trialRunner[T]) perRow(ctx context.Context, t trial) float64 {
	const longEnough, tooLong = 300 * time.Microsecond, 10 * time.Millisecond
	for i, l := range t.layers {
		var analyzed *layout.Layer
		if r.err == nil {
			analyzed, r.err = layout.Of(l)
		}
		if r.err == nil {
			r.err = r.device.Load(r.first+i, analyzed)
		}
	}
	if device, ok := r.device.(stage.RowKernel); ok {
		device.LimitBySource(0) // or a trial might time that kernel instead
	}
	rows := r.device.Info().TileRows
	spent, wall := r.best(ctx, t, rows)
	for r.err == nil && spent < longEnough && wall < tooLong && 2*rows <= t.mostRows {
		rows *= 2
		spent, wall = r.best(ctx, t, rows)
	}
	for i := 0; i < len(t.layers) && r.err == nil; i++ {
		r.err = r.device.Unload(r.first + i)
	}
	if r.err != nil {
		return 0
	}
	return max(spent, 1).Seconds() / float64(rows)
}

// best returns the least time that a trial's own clock showed, and the least that a whole job took.
func (r *trialRunner[T]) best(ctx context.Context, t trial, rows int) (spent, wall time.Duration) {
	end := r.first + len(t.layers)
	job := stage.Job[T]{
		First: r.first, End: end, DropFrom: end, IDsOnly: !t.values,
		In: []stage.Rows[T]{trialRows[T](rows, t.layers[0].In, t.entries)}, Out: new(stage.Rows[T]),
	}
	spent, wall = math.MaxInt64, math.MaxInt64
	for i := 0; i < trialRuns && r.err == nil; i++ {
		began := time.Now()
		var kernels time.Duration
		kernels, r.err = r.device.Run(ctx, job)
		spent, wall = min(spent, kernels), min(wall, time.Since(began))
	}
	if t.wall {
		return wall, wall
	}
	return spent, wall
}

// trialRows returns rows of ones, which are dense if entries is zero.
func trialRows[T sparse.Float](rows, width, entries int) stage.Rows[T] {
	if entries == 0 {
		return numbered(&stage.Rows[T]{Width: width, Values: slices.Repeat([]T{1}, rows*width)}, 0, rows)
	}
	b := &sparse.Batch[T]{Width: width, Start: []int64{0}, Value: slices.Repeat([]T{1}, rows*entries)}
	for row := range rows {
		for k := range entries {
			b.Index = append(b.Index, int32(k*width/entries+row%(width/entries)))
		}
		b.Start = append(b.Start, int64(len(b.Index)))
	}
	return numbered(&stage.Rows[T]{Width: width, Sparse: b}, 0, rows)
}

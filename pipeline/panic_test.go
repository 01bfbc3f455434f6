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

// requirePanic checks that a call fails the pipeline, with a stack that matches.
// The rig may panic once open is set.
func requirePanic(t *testing.T, r rig[float32], open *atomic.Bool, inputs sparse.Inputs[float32], stack string) {
	t.Helper()
	r.network, r.options.Batch = slices.Repeat(sparse.Stack{diagonal(4, 1, 0)}, r.ranks), 1
	want := `(?s)panic: .*` + stack
	err := r.try(t, func(ctx context.Context, p *Pipeline[float32]) {
		open.Store(true)
		for _, inputs := range []sparse.Inputs[float32]{inputs, column(4, 1)} {
			_, err := p.Infer(ctx, inputs)
			require.Error(t, err)
			require.Regexp(t, want, err.Error())
		}
	})
	require.Error(t, err)
	require.Regexp(t, want, err.Error())
}

func TestPanicOnAWorker(t *testing.T) {
	for culprit := range 2 {
		var open atomic.Bool
		r := rig[float32]{ranks: 2, threads: 2}
		r.tamper = func(rank int, _ *rig[float32], d stage.Device[float32]) stage.Device[float32] {
			return hooked[float32]{d, func(job stage.Job[float32], do func() (time.Duration, error)) (time.Duration, error) {
				if open.Load() && rank == culprit {
					// Only the thread that reads the row meets this index.
					job.In[0].Sparse = &sparse.Batch[float32]{Width: 4, Start: []int64{0, 1}, Index: []int32{-1 << 20}, Value: []float32{1}}
				}
				return do()
			}}
		}
		requirePanic(t, r, &open, column(4, 1), `cpu\.scatter.*created by \S*errgroup`)
	}
}

func TestPanicInTheInputs(t *testing.T) {
	inputs := spoiled{packedInputs(t, 3, 4), func(*sparse.Batch[float32]) *sparse.Batch[float32] { panic("no rows today") }}
	for ranks := 1; ranks <= 2; ranks++ {
		requirePanic(t, rig[float32]{ranks: ranks}, new(atomic.Bool), inputs, `no rows today.*spoiled\.Slice`)
	}
}

// A fragileWriter panics the first time that it is written to when armed.
type fragileWriter struct{ armed atomic.Bool }

func (w *fragileWriter) Write(p []byte) (int, error) {
	if w.armed.Swap(false) {
		panic("no trace today")
	}
	return len(p), nil
}

// The trace is written by the goroutine that delivers a stage's results on one
// rank, and by the one that receives them on two.
func TestPanicInTheTrace(t *testing.T) {
	for ranks := 1; ranks <= 2; ranks++ {
		trace := new(fragileWriter)
		r := rig[float32]{ranks: ranks, options: Options[float32]{Trace: trace}}
		requirePanic(t, r, &trace.armed, column(4, make([]float32, 2000)...), `no trace today.*fragileWriter`)
	}
}

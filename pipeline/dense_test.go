package pipeline

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// denseInputs has zeros in about so many of its rows out of four, and repeats some rows.
func denseInputs(t *testing.T, rows, width, withZeros int) (*sparse.DenseBatch[float32], *sparse.Batch[float32]) {
	random, dense := rand.New(rand.NewPCG(3, 4)), &sparse.DenseBatch[float32]{Width: width}
	for i := range rows {
		row := make([]float32, width)
		for j := range row {
			row[j] = 0.5 + random.Float32()
		}
		if random.IntN(4) < withZeros {
			clear(row[random.IntN(width):])
		}
		if i%7 == 6 {
			row = dense.Values[(i-2)*width:][:width]
		}
		dense.Values = append(dense.Values, row...)
	}
	batch, err := dense.Slice(0, rows)
	require.NoError(t, err)
	return dense, batch
}

func TestDenseInputsReachTheDeviceDense(t *testing.T) {
	network := randomNetwork(t, 64, 4, -0.3)
	dense, withGaps := denseInputs(t, 200, 64, 2)
	_, gapless := denseInputs(t, 200, 64, 0)
	before := slices.Clone(dense.Values)
	for _, c := range []struct{ inputs, same sparse.Inputs[float32] }{{dense, withGaps}, {gapless, gapless}} {
		want, _ := rig[float32]{ranks: 1, network: network}.infer(t, c.same.(*sparse.Batch[float32]))
		requireReference(t, network, c.same.(*sparse.Batch[float32]), want)
		for _, options := range []Options[float32]{{}, {Stages: 1}, {Fold: true}} {
			var sparseJobs atomic.Int64
			options.Batch, options.Sample, options.Local = 16, c.inputs, &Local[float32]{Inputs: c.inputs}
			r := rig[float32]{ranks: 3, network: network, options: options}
			r.tamper = func(_ int, _ *rig[float32], d stage.Device[float32]) stage.Device[float32] {
				return hooked[float32]{d, func(job stage.Job[float32], do func() (time.Duration, error)) (time.Duration, error) {
					if len(job.In) > 0 && job.In[0].Sparse != nil {
						sparseJobs.Add(1)
					}
					return do()
				}}
			}
			r.run(t, func(ctx context.Context, p *Pipeline[float32]) {
				sparseJobs.Store(0) // devices are timed on sparse rows too
				got, err := p.Infer(ctx, c.inputs)
				require.NoError(t, err)
				require.Equal(t, want, got)
				got, err = collect(p.Deal(ctx, 0))
				require.NoError(t, err)
				require.Equal(t, want, got)
			})
			require.Zero(t, sparseJobs.Load())
		}
	}
	require.Equal(t, before, dense.Values, "the caller's memory was reused")
}

func TestDenseAndSparseCallersShareAPipeline(t *testing.T) {
	const rows, width = 100, 64
	network := randomNetwork(t, width, 4, -0.3)
	dense, batch := denseInputs(t, rows, width, 1)
	want, _ := rig[float32]{ranks: 1, network: network}.infer(t, batch)
	rig[float32]{ranks: 2, network: network, options: Options[float32]{Stages: 1, Batch: 64}}.run(t, func(ctx context.Context, p *Pipeline[float32]) {
		var callers sync.WaitGroup
		for caller := range 16 {
			callers.Go(func() {
				for i := range rows {
					var one sparse.Inputs[float32] = &sparse.DenseBatch[float32]{Width: width, Values: dense.Values[i*width:][:width]}
					if caller%2 == 0 {
						one, _ = batch.Slice(i, i+1)
					}
					if out, err := p.Infer(ctx, one); assert.NoError(t, err) {
						assert.Equal(t, want.Row(i), out.Row(0))
					}
				}
			})
		}
		callers.Wait()
	})
}

func TestBadDenseInputsAreRefused(t *testing.T) {
	rig[float32]{ranks: 1, network: sparse.Stack{diagonal(2, 1, 0)}, options: Options[float32]{Batch: 2}}.run(t, func(ctx context.Context, p *Pipeline[float32]) {
		for want, bad := range map[string]*sparse.DenseBatch[float32]{
			"3 values are no whole number of rows of 2":                  {Width: 2, Values: []float32{1, 2, 3}},
			"the inputs have 3 neurons, but the network takes 2":         {Width: 3, Values: []float32{1, 2, 3}},
			"counting from input 2: row 0: the value at index 1 is +Inf": {Width: 2, Values: []float32{1, 2, 3, 4, 5, float32(math.Inf(1))}},
			"the inputs cannot be nil":                                   nil,
		} {
			_, err := p.Infer(ctx, bad)
			assert.ErrorContains(t, err, want)
		}
	})
}

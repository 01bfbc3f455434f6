package pipeline

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// paced makes a device report a fixed time for each row of each layer. On a virtual
// clock it would report none, and calibration would go on to its largest trial.
func paced(d stage.Device[float32], each time.Duration) stage.Device[float32] {
	return hooked[float32]{d, func(job stage.Job[float32], do func() (time.Duration, error)) (time.Duration, error) {
		_, err := do()
		return each * time.Duration(len(job.In[0].IDs)*(job.End-job.First)), err
	}}
}

// disguised is a device that looks the same on every processor.
type disguised struct {
	stage.Device[float32]
	name string
}

func (d disguised) Info() stage.Info {
	info := d.Device.Info()
	info.Name, info.TileRows = d.name, 1
	return info
}

func TestCutsFollowMeasuredCost(t *testing.T) {
	firstCut := func(r rig[float32], slowdowns ...time.Duration) int {
		r.ranks = 2
		r.tamper = func(rank int, _ *rig[float32], d stage.Device[float32]) stage.Device[float32] {
			return disguised{paced(d, slowdowns[rank]*time.Millisecond), slowdowns[rank].String()}
		}
		_, report := r.infer(t, column(64))
		return report.Stages[0].End
	}
	network := randomNetwork(t, 64, 40, 0)
	inputs := randomInputs[float32](t, 5000, 64)
	require.Equal(t, 20, firstCut(rig[float32]{network: network, options: Options[float32]{Sample: inputs}}, 1, 1))
	require.Equal(t, 10, firstCut(rig[float32]{network: network, options: Options[float32]{Sample: inputs}}, 3, 1))

	// Every row dies in layer 9, so half of the work lies in the first five.
	network[8] = diagonal(64, -1, 0)
	require.Equal(t, 5, firstCut(rig[float32]{network: network, options: Options[float32]{Sample: inputs}}, 1, 1))
}

// counted are inputs that count the rows taken from them.
type counted struct {
	sparse.Inputs[float32]
	taken *atomic.Int64
}

func (c counted) Slice(first, end int) (*sparse.Batch[float32], error) {
	c.taken.Add(int64(end - first))
	return c.Inputs.Slice(first, end)
}

func TestSampleAndBatchesInFlightAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rows = 5000
		inputs := counted{randomInputs[float32](t, rows, 8), new(atomic.Int64)}
		r := rig[float32]{ranks: 2, network: sparse.Stack{diagonal(8, 1, 0), diagonal(8, 1, 0)}, options: Options[float32]{Batch: 1, Sample: inputs}}
		r.tamper = func(_ int, _ *rig[float32], d stage.Device[float32]) stage.Device[float32] {
			return paced(d, time.Millisecond)
		}
		r.run(t, func(ctx context.Context, p *Pipeline[float32]) {
			require.EqualValues(t, rows/50, inputs.taken.Swap(0))
			for _, err := range p.Run(ctx, inputs) {
				require.NoError(t, err)
				synctest.Wait() // until the pipeline has taken all that it will
				break
			}
			require.LessOrEqual(t, inputs.taken.Load(), int64(reorderFactor*p.worker.plan.InFlight+2))

			out, err := p.Infer(ctx, column(8, 7))
			require.NoError(t, err)
			require.Equal(t, float32(7), out.Values[0], "a run that was left must not leak into the next")
		})
	})
}

// TestStagesOverlapAndMerge holds the second stage in its first job. The first
// stage must go on, and what it sends meanwhile must be merged.
func TestStagesOverlapAndMerge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const batch = 100
		var open atomic.Bool
		var jobs [2]atomic.Int64
		var mostParts atomic.Int64
		r := rig[float32]{ranks: 2, network: sparse.Stack{diagonal(1, 1, 0), diagonal(1, 1, 0)}, options: Options[float32]{Batch: batch}}
		r.tamper = func(rank int, _ *rig[float32], d stage.Device[float32]) stage.Device[float32] {
			return hooked[float32]{paced(d, time.Millisecond), func(job stage.Job[float32], do func() (time.Duration, error)) (time.Duration, error) {
				if open.Load() && jobs[rank].Add(1) == 1 && rank == 1 {
					synctest.Wait() // until the first stage has sent all that it may
					assert.GreaterOrEqual(t, jobs[0].Load(), int64(5))
				}
				if rank == 1 {
					mostParts.Store(max(mostParts.Load(), int64(len(job.In))))
				}
				return do()
			}}
		}
		inputs := column(1, slices.Repeat(append(make([]float32, batch-1), 1), 12)...)
		r.run(t, func(ctx context.Context, p *Pipeline[float32]) {
			open.Store(true)
			out, err := p.Infer(ctx, inputs)
			require.NoError(t, err)
			requireReference(t, r.network, inputs, out)
		})
		require.Greater(t, mostParts.Load(), int64(1))
	})
}

func TestCopiesPullBatchesAsTheyAreFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var open atomic.Bool
		r := rig[float32]{ranks: 2, network: sparse.Stack{diagonal(1, 1, 0)}, options: Options[float32]{Batch: 1}}
		r.tamper = func(rank int, _ *rig[float32], d stage.Device[float32]) stage.Device[float32] {
			return hooked[float32]{paced(d, time.Millisecond), func(_ stage.Job[float32], do func() (time.Duration, error)) (time.Duration, error) {
				if open.Load() && rank == 0 {
					time.Sleep(30 * time.Millisecond)
				}
				return do()
			}}
		}
		r.run(t, func(ctx context.Context, p *Pipeline[float32]) {
			open.Store(true)
			_, err := p.Infer(ctx, column(1, make([]float32, 60)...))
			require.NoError(t, err)
			stages := p.Report().Stages
			require.Equal(t, []int{0, 1, 60}, []int{stages[0].Copy, stages[1].Copy, stages[0].Rows + stages[1].Rows})
			require.Greater(t, stages[1].Rows, 2*stages[0].Rows)
		})
	})
}

func TestReportAndTrace(t *testing.T) {
	var timeline bytes.Buffer
	network := sparse.Stack{diagonal(4, 1, -1), diagonal(4, 1, -1), diagonal(4, 1, -1)}
	r := rig[float32]{ranks: 3, network: network, options: Options[float32]{Batch: 2, Trace: &timeline}}
	_, report := r.infer(t, column(4, 1, 2, 3, 4, 5))
	require.Equal(t, []float64{12, -1, 0}, []float64{float64(report.Edges), report.Bias, report.Cap})
	for rank, s := range report.Stages {
		require.Equal(t, []int{rank, rank + 1, 5 - rank}, []int{s.First, s.End, s.Rows})
		require.Positive(t, s.Kernel)
		require.GreaterOrEqual(t, s.Busy, s.Kernel)
	}

	var parsed struct {
		TraceEvents []struct {
			Name, Ph string
			Pid      int
			Args     struct{ Batches int }
		}
	}
	require.NoError(t, json.Unmarshal(timeline.Bytes(), &parsed))
	batches := map[string][3]int{}
	for _, e := range parsed.TraceEvents {
		if counts := batches[e.Name]; e.Ph == "X" {
			counts[e.Pid-1] += e.Args.Batches
			batches[e.Name] = counts
		}
	}
	require.Equal(t, [3]int{3, 3, 3}, batches["compute"])
	require.NotZero(t, batches["transfer"])
	require.NotZero(t, batches["wait"])
}

// TestDigestIsFixed guards checkpoints, which store the digest.
func TestDigestIsFixed(t *testing.T) {
	_, report := rig[float32]{ranks: 1, network: sparse.Stack{diagonal(3, 2, -1)}}.infer(t, column(3))
	require.Equal(t, "c87ecb7c3b5239d8b05f7dd0932bf66711b3934a885e6d01f8130f8c377e9dc4", report.Digest)
	_, other := rig[float32]{ranks: 1, network: sparse.Stack{diagonal(3, 2, -2)}}.infer(t, column(3))
	require.NotEqual(t, report.Digest, other.Digest)
}

package pipeline

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

func TestOpenRefuses(t *testing.T) {
	good := diagonal(4, 1, 0)
	for want, change := range map[string]func(rank int, r *rig[float32]){
		"the network has no layers":      func(_ int, r *rig[float32]) { r.network = sparse.Stack{} },
		"3 stages cannot run on 2 ranks": func(_ int, r *rig[float32]) { r.options.Stages = 3 },
		"layer 2: it takes 5 neurons, but the layer before it gives 4": func(_ int, r *rig[float32]) {
			r.network = sparse.Stack{good, diagonal(5, 1, 0)}
		},
		"layer 2: it takes 6 neurons, but the layer before it gives 4": func(_ int, r *rig[float32]) {
			r.network, r.options.Fold = sparse.Stack{{In: 4, Out: 4, Start: make([]int64, 5)}, diagonal(6, 1, 0)}, true
		},
		"rank 1: layer 2: output neuron 0: the value at index 0 is NaN": func(_ int, r *rig[float32]) {
			r.network = sparse.Stack{good, diagonal(4, math.NaN(), 0)}
		},
		"layer 1: 1e+300 is too large for float32":                   func(_ int, r *rig[float32]) { r.network = sparse.Stack{diagonal(4, 1e300, 0)} },
		"the inputs have 9 neurons, but the network takes 4":         func(_ int, r *rig[float32]) { r.options.Sample = column(9) },
		"agree on folding, but rank 0 has false and rank 1 has true": func(rank int, r *rig[float32]) { r.options.Fold = rank == 1 },
		"differs from another rank's": func(rank int, r *rig[float32]) {
			r.network, r.options.Stages = sparse.Stack{good, diagonal(4, float64(rank+1), 0)}, 1
		},
	} {
		r := rig[float32]{ranks: 2, network: sparse.Stack{good, good}}
		r.tamper = func(rank int, mine *rig[float32], d stage.Device[float32]) stage.Device[float32] {
			change(rank, mine)
			return d
		}
		require.ErrorContains(t, r.try(t, func(context.Context, *Pipeline[float32]) {}), want)
	}
}

func TestBadCallsLeaveThePipelineWorking(t *testing.T) {
	r := rig[float32]{ranks: 2, network: sparse.Stack{diagonal(4, 1, 0), diagonal(4, 1, 0)}, options: Options[float32]{Batch: 1}}
	r.run(t, func(ctx context.Context, p *Pipeline[float32]) {
		outside := column(4, 1, 2)
		outside.Index[1] = 4
		_, err := p.Infer(ctx, outside)
		require.ErrorContains(t, err, "counting from input 1: row 0: index 4 is outside 0..3")
		_, err = p.Infer(ctx, column(5, 1))
		require.ErrorContains(t, err, "the inputs have 5 neurons, but the network takes 4")
		cancelled, cancel := context.WithCancel(ctx)
		cancel()
		_, err = p.Infer(cancelled, column(4, 1))
		require.ErrorIs(t, err, context.Canceled)

		out, err := p.Infer(ctx, column(4, 0, 3))
		require.NoError(t, err)
		require.Equal(t, []int{1}, out.Live)

		require.NoError(t, p.Close())
		_, err = p.Infer(ctx, column(4, 1))
		require.ErrorContains(t, err, "closed")
	})
}

func TestAFailingStageEndsEveryRank(t *testing.T) {
	faults := map[string]func() error{
		"device lost":         func() error { return errors.New("device lost") },
		"panic: out of range": func() error { panic("out of range") },
	}
	for want, fault := range faults {
		for culprit := range 3 {
			var open atomic.Bool
			r := rig[float32]{ranks: 3, network: slices.Repeat(sparse.Stack{diagonal(1, 1, 0)}, 3), options: Options[float32]{Batch: 1}}
			r.tamper = func(rank int, _ *rig[float32], d stage.Device[float32]) stage.Device[float32] {
				return hooked[float32]{d, func(job stage.Job[float32], do func() (time.Duration, error)) (time.Duration, error) {
					if open.Load() && rank == culprit && slices.Contains(job.In[0].IDs, 20) {
						return 0, fault()
					}
					return do()
				}}
			}
			err := r.try(t, func(ctx context.Context, p *Pipeline[float32]) {
				open.Store(true)
				_, err := p.Infer(ctx, column(1, slices.Repeat([]float32{1}, 100)...))
				require.ErrorContains(t, err, want)
			})
			var abort *collectives.AbortError
			require.ErrorAs(t, err, &abort)
			require.Equal(t, culprit, abort.Rank)
			require.ErrorContains(t, err, want)
		}
	}
}

func TestCancellingFailsOnlyItsGroup(t *testing.T) {
	r := rig[float32]{network: sparse.Stack{diagonal(4, 1, 0), diagonal(4, 1, 0)}}
	require.NoError(t, collectives.Run(t.Context(), 3, func(ctx context.Context, all *collectives.Group) error {
		if all.Rank() < 2 {
			pair, err := all.Sub("pair", 0, 1)
			require.NoError(t, err)
			cancelled, cancel := context.WithCancel(ctx)
			defer cancel()
			require.ErrorContains(t, r.rank(cancelled, pair, func(_ context.Context, p *Pipeline[float32]) {
				cancel()
				<-p.stopped
			}), "context canceled")
		}
		return collectives.Barrier(ctx, all.Key("afterwards"))
	}))
}

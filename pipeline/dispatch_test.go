package pipeline

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

func untilWaiting(t *testing.T, p *Pipeline[float32], tickets int) {
	t.Helper()
	require.Eventually(t, func() bool {
		p.dispatcher.mu.Lock()
		defer p.dispatcher.mu.Unlock()
		return len(p.dispatcher.waiting) == tickets
	}, 30*time.Second, time.Millisecond)
}

// TestWaitingCallsShareABatch holds the device in a lone call's job while others arrive.
func TestWaitingCallsShareABatch(t *testing.T) {
	var open atomic.Bool
	jobs, proceed := make(chan int, 8), make(chan struct{})
	r := rig[float32]{ranks: 1, network: sparse.Stack{diagonal(4, 2, 0)}, options: Options[float32]{Batch: 64}}
	r.tamper = func(_ int, _ *rig[float32], d stage.Device[float32]) stage.Device[float32] {
		return hooked[float32]{d, func(job stage.Job[float32], do func() (time.Duration, error)) (time.Duration, error) {
			if open.Load() {
				jobs <- len(job.In[0].IDs)
				<-proceed
			}
			return do()
		}}
	}
	r.run(t, func(ctx context.Context, p *Pipeline[float32]) {
		open.Store(true)
		var callers sync.WaitGroup
		call := func(x float32) {
			callers.Go(func() {
				out, err := p.Infer(ctx, column(4, 0, x))
				if assert.NoError(t, err) {
					assert.Equal(t, &sparse.Output[float32]{Rows: 2, Width: 4, Live: []int{1}, Values: []float32{2 * x, 0, 0, 0}}, out)
				}
			})
		}
		call(100)
		require.Equal(t, 2, <-jobs, "a lone call waits for no other")
		for x := range 10 {
			call(float32(x + 1))
		}
		cancelled, cancel := context.WithCancel(ctx)
		ended := make(chan error)
		go func() {
			_, err := p.Infer(cancelled, column(4, 1))
			ended <- err
		}()
		untilWaiting(t, p, 11)

		// Neither of these waits for the device, or harms the others.
		cancel()
		assert.ErrorIs(t, <-ended, context.Canceled)
		bad := column(4, 1)
		bad.Index[0] = 4
		_, err := p.Infer(ctx, bad)
		assert.ErrorContains(t, err, "index 4 is outside 0..3")

		callers.Go(func() { assert.NoError(t, p.Close(), "closing lets the waiting calls finish") })
		close(proceed)
		callers.Wait()
		require.Equal(t, 20, <-jobs)
		require.Empty(t, jobs)
	})
}

func TestManyCallersGetTheirOwnRows(t *testing.T) {
	const rows = 300
	network, inputs := randomNetwork(t, 64, 4, -0.3), randomInputs[float32](t, rows, 64)
	want, _ := rig[float32]{ranks: 1, network: network}.infer(t, inputs)
	for _, shape := range [][2]int{{1, 1}, {2, 2}, {4, 2}, {3, 1}} {
		r := rig[float32]{ranks: shape[0], network: network, options: Options[float32]{Stages: shape[1], Batch: 16}}
		r.run(t, func(ctx context.Context, p *Pipeline[float32]) {
			var callers sync.WaitGroup
			for caller := range 32 {
				random := rand.New(rand.NewPCG(1, uint64(caller)))
				callers.Go(func() {
					for range 20 {
						first, count := random.IntN(rows-40), 1+random.IntN([]int{1, 3, 40}[caller%3])
						batch, _ := inputs.Slice(first, first+count)
						ctx, cancel := context.WithCancel(ctx)
						impatient := random.IntN(4) == 0
						if impatient {
							go cancel()
						}
						out, err := p.Infer(ctx, batch)
						if cancel(); impatient && err != nil {
							assert.ErrorIs(t, err, context.Canceled)
						} else if assert.NoError(t, err) && assert.Equal(t, count, out.Rows) {
							for i := range count {
								assert.Equal(t, want.Row(first+i), out.Row(i))
							}
						}
					}
				})
			}
			callers.Wait()
		})
	}
}

// prunedLayer keeps each weight of a square layer with some probability.
func prunedLayer(width int, density float64, random *rand.Rand) *sparse.Layer {
	l := &sparse.Layer{In: width, Out: width, Start: []int64{0}, Bias: []float64{0.1}}
	for range width {
		for source := range width {
			if random.Float64() < density {
				l.Source, l.Weight = append(l.Source, int32(source)), append(l.Weight, random.NormFloat64()/16)
			}
		}
		l.Start = append(l.Start, int64(len(l.Source)))
	}
	return l
}

// BenchmarkCallers runs the same dense rows through four layers that are 90% pruned, on two
// threads: as one call, and then one row a call. It reports the second rate over the first.
func BenchmarkCallers(b *testing.B) {
	const rows = 2048
	for _, width := range []int{1024, 4096} {
		random := rand.New(rand.NewPCG(1, 2))
		var network sparse.Stack
		for range 4 {
			network = append(network, prunedLayer(width, 0.1, random))
		}
		inputs := &sparse.Batch[float32]{Width: width, Start: []int64{0}}
		for range rows {
			for j := range width {
				inputs.Index, inputs.Value = append(inputs.Index, int32(j)), append(inputs.Value, 0.5+random.Float32())
			}
			inputs.Start = append(inputs.Start, int64(len(inputs.Index)))
		}
		for _, callers := range []int{1, 8, 64} {
			b.Run(fmt.Sprintf("width=%d/callers=%d", width, callers), func(b *testing.B) {
				rig[float32]{ranks: 1, threads: 2, network: network}.run(b, func(ctx context.Context, p *Pipeline[float32]) {
					each := min(rows/callers, 128)
					var whole, single time.Duration
					for b.Loop() {
						start := time.Now()
						for _, err := range p.Run(ctx, inputs) {
							require.NoError(b, err)
						}
						whole, start = whole+time.Since(start), time.Now()
						var group sync.WaitGroup
						for caller := range callers {
							group.Go(func() {
								for i := caller * each; i < (caller+1)*each; i++ {
									row, _ := inputs.Slice(i, i+1)
									_, err := p.Infer(ctx, row)
									assert.NoError(b, err)
								}
							})
						}
						group.Wait()
						single += time.Since(start)
					}
					rate := float64(b.N*callers*each) / single.Seconds()
					b.ReportMetric(rate, "rows/s")
					b.ReportMetric(rate/(float64(b.N*rows)/whole.Seconds()), "of-full-batches")
				})
			})
		}
	}
}

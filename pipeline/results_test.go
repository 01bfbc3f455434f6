package pipeline

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	"github.com/millrace-hpc/millrace/sparse"
)

// TestKnownFaults pins the cases that pipelines of this kind have got wrong.
func TestKnownFaults(t *testing.T) {
	const width = 64
	halving := sparse.Stack{diagonal(width, 1, -1), diagonal(width, 0.5, 0), diagonal(width, 1, 0)}
	for _, c := range []struct {
		name         string
		ranks, batch int
		network      sparse.Stack
		inputs       *sparse.Batch[float32]
		live         int
	}{
		{"layers not divisible by stages", 3, 8, randomNetwork(t, width, 7, 0), randomInputs[float32](t, 40, width), 40},
		{"an odd number of layers a stage", 2, 8, randomNetwork(t, width, 6, 0), randomInputs[float32](t, 40, width), 40},
		{"more ranks than layers", 5, 8, randomNetwork(t, width, 2, 0), randomInputs[float32](t, 40, width), 40},
		{"inputs not divisible by the batch", 2, 33, randomNetwork(t, width, 4, 0), randomInputs[float32](t, 100, width), 100},
		{"zero inputs", 3, 8, randomNetwork(t, width, 4, 0), column(width), 0},
		{"a batch in which every row dies", 3, 2, halving, column(width, 3, 4, 1, 0.5, 5, 1), 3},
		{"a row whose only activation is 0.5", 3, 2, halving, column(width, 2), 1},
		{"a positive bias", 3, 2, randomNetwork(t, width, 5, 0.25), column(width, 0, 1, 0), 3},
		{"a positive bias after rows have died", 4, 2, append(halving[:3:3], diagonal(width, 1, 0.5), halving[1]), column(width, 1, 3, 0), 3},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := rig[float32]{ranks: c.ranks, network: c.network, options: Options[float32]{Batch: c.batch}}
			out, _ := r.infer(t, c.inputs)
			requireReference(t, c.network, c.inputs, out)
			require.Len(t, out.Live, c.live)
		})
	}

	t.Run("a second run on the same pipeline", func(t *testing.T) {
		network := randomNetwork(t, width, 5, 0)
		rig[float32]{ranks: 3, network: network, options: Options[float32]{Batch: 7}}.run(t, func(ctx context.Context, p *Pipeline[float32]) {
			for _, rows := range []int{50, 9, 50} {
				inputs := randomInputs[float32](t, rows, width)
				out, err := p.Infer(ctx, inputs)
				require.NoError(t, err)
				requireReference(t, network, inputs, out)
			}
		})
	})
}

func TestSameBitsWhateverThePlan(t *testing.T) {
	network := slices.Concat(radixNet(t, 256, 5), randomNetwork(t, 256, 4, 0))
	inputs := randomInputs[float32](t, 300, 256)
	want, _ := rig[float32]{ranks: 1, network: network}.infer(t, inputs)
	requireReference(t, network, inputs, want)
	require.True(t, 0 < len(want.Live) && len(want.Live) < want.Rows, "some rows must die, and some live")

	plans := rapid.Custom(func(t *rapid.T) rig[float32] {
		r := rig[float32]{network: network, ranks: rapid.IntRange(1, 6).Draw(t, "ranks"), threads: rapid.IntRange(1, 3).Draw(t, "threads")}
		r.options = Options[float32]{Stages: rapid.IntRange(0, r.ranks).Draw(t, "stages"), Batch: rapid.IntRange(0, 70).Draw(t, "batch"), Sample: inputs}
		return r
	})
	for seed := range 25 {
		r := plans.Example(seed)
		got, _ := r.infer(t, inputs)
		require.Equal(t, want, got, "%d ranks, %d threads, %d stages, batch %d", r.ranks, r.threads, r.options.Stages, r.options.Batch)
	}
}

func TestRectangularAndLinearLayersInFloat64(t *testing.T) {
	first := sparse.LayerOf(mat.NewDense(2, 3, []float64{1, 0, -1, 0, 2, 1}))
	last := sparse.LayerOf(mat.NewDense(3, 2, []float64{1, 0, 0, -1, 1, 1}))
	last.Bias, last.Linear = []float64{-0.1, 0}, true
	inputs := sparse.BatchOf[float64](mat.NewDense(2, 2, []float64{1, 2, 0, 0}))

	out, _ := rig[float64]{ranks: 2, network: sparse.Stack{first, last}}.infer(t, inputs)
	require.Equal(t, []float64{1.9, -3, -0.1, 0}, out.Values)
}

func TestCategoriesOnly(t *testing.T) {
	network := sparse.Stack{diagonal(4, 1, -1), diagonal(4, 1, -1)}
	r := rig[float32]{ranks: 2, network: network, options: Options[float32]{CategoriesOnly: true, Batch: 2}}
	out, _ := r.infer(t, column(4, 3, 2, 0, 1, 9))
	require.Equal(t, []int{0, 4}, out.Live)
	require.Empty(t, out.Values)
}

func TestStreamYieldsEachBatchInOrder(t *testing.T) {
	r := rig[float32]{ranks: 4, network: sparse.Stack{diagonal(1, 2, 0), diagonal(1, 1, -2)}, options: Options[float32]{Batch: 2}}
	r.run(t, func(ctx context.Context, p *Pipeline[float32]) {
		batches := make(chan *sparse.Batch[float32], 3)
		batches <- column(1, 2, 1, 3, 4, 5)
		batches <- column(1)
		batches <- column(1, 0, 6)
		close(batches)
		var got []sparse.Output[float32]
		for out, err := range p.Stream(ctx, batches) {
			require.NoError(t, err)
			got = append(got, *out)
		}
		require.Equal(t, []sparse.Output[float32]{
			{First: 0, Rows: 5, Width: 1, Live: []int{0, 2, 3, 4}, Values: []float32{2, 4, 6, 8}},
			{First: 5, Width: 1},
			{First: 5, Rows: 2, Width: 1, Live: []int{6}, Values: []float32{10}},
		}, got)
	})
}

func TestGoroutinesShareAPipeline(t *testing.T) {
	r := rig[float32]{ranks: 4, network: sparse.Stack{diagonal(1, 2, 0), diagonal(1, 3, 0)}, options: Options[float32]{Batch: 2}}
	r.run(t, func(ctx context.Context, p *Pipeline[float32]) {
		var callers sync.WaitGroup
		for i := range 50 {
			callers.Go(func() {
				x := float32(i + 1)
				if out, err := p.Infer(ctx, column(1, x, 0, -x, 2*x, x)); assert.NoError(t, err) {
					assert.Equal(t, []int{0, 3, 4}, out.Live)
					assert.Equal(t, []float32{6 * x, 12 * x, 6 * x}, out.Values)
				}
			})
		}
		callers.Wait()
	})
}

package pipeline

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/cpu"
	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/pipeline/internal/plan"
	"github.com/millrace-hpc/millrace/sparse"
)

// withSteps gives the layers of a network seeded steps of every kind, and returns where it may be cut.
func withSteps(network sparse.Stack, seed uint64) (cuts []int) {
	random := rand.New(rand.NewPCG(seed, 1))
	blockEnd := 0
	for i, l := range network {
		l.Activation, l.Cap = sparse.Activation(random.IntN(int(sparse.Sigmoid)+1)), 3
		if random.IntN(4) == 0 {
			l.LayerNorm, l.Epsilon = true, 0.5
		}
		if random.IntN(4) == 0 {
			l.Shift = []float64{0.1}
			for range l.In {
				l.Scale = append(l.Scale, random.Float64())
			}
		}
		if i >= blockEnd {
			if cuts = append(cuts, i); random.IntN(2) == 0 {
				l.Residual = 1 + random.IntN(min(len(network)-i, 4))
				blockEnd = i + l.Residual
			}
		}
	}
	network[len(network)-1].Softmax = sparse.Softmax(seed % 3)
	return cuts
}

// The layers have identical neurons, which folding may merge only where no step needs them all.
func TestStepsGiveTheSameBitsOnAnyRanks(t *testing.T) {
	const width = 64
	inputs := randomInputs[float32](t, 120, width)
	inputs.Start = slices.Insert(inputs.Start, 0, inputs.Start[0]) // a row of zeros
	for seed := range uint64(6) {
		network := radixNet(t, width, 9)
		cuts := withSteps(network, seed)
		for _, fold := range []bool{false, true} {
			var alone *sparse.Output[float32]
			for _, shape := range [][2]int{{1, 0}, {4, 2}, {9, 0}} {
				r := rig[float32]{ranks: shape[0], network: network, options: Options[float32]{Fold: fold, Stages: shape[1], Sample: inputs}}
				out, report := r.infer(t, inputs)
				if alone == nil {
					alone = out
					requireReference(t, network, inputs, out)
				}
				require.Equal(t, alone, out, "seed %d, fold %t, %d ranks", seed, fold, shape[0])
				for _, s := range report.Stages {
					require.Contains(t, cuts, s.First)
				}
			}
		}
	}
}

func TestFoldMergesInsideABlock(t *testing.T) {
	network := radixNet(t, 64, 4)
	network[1].Residual = 3
	device, err := cpu.Open[float32](cpu.Options{})
	require.NoError(t, err)
	defer device.Close()
	ld := loader[float32]{self: roomy, network: network, fold: true, folded: map[int]foldState{}, device: device}
	summaries, err := ld.explore(t.Context(), plan.Span{End: 4})
	require.NoError(t, err)
	for i, s := range summaries {
		require.Equal(t, i == 1 || i == 2, s.Neurons < 64, "layer %d", i+1)
	}
}

func TestRowsOfZerosComeBackToLife(t *testing.T) {
	for _, change := range []func(*sparse.Layer){
		func(l *sparse.Layer) { l.Activation = sparse.Sigmoid },
		func(l *sparse.Layer) { l.Activation, l.Bias = sparse.GELU, []float64{-1} },
		func(l *sparse.Layer) { l.Shift = []float64{1} },
		func(l *sparse.Layer) { l.Softmax = sparse.Probabilities },
	} {
		network, inputs := sparse.Stack{diagonal(4, 1, 0), diagonal(4, 1, 0), diagonal(4, 1, 0)}, column(4, -1, 0, 1)
		change(network[2])
		out, _ := rig[float32]{ranks: 2, network: network}.infer(t, inputs)
		requireReference(t, network, inputs, out)
		require.Subset(t, out.Live, []int{0, 1})
	}
}

func TestEveryStepChangesTheDigest(t *testing.T) {
	seen := map[uint64]int{}
	for i, change := range []func(*sparse.Layer){
		func(*sparse.Layer) {},
		func(l *sparse.Layer) { l.Linear = true },
		func(l *sparse.Layer) { l.Activation = sparse.GELU },
		func(l *sparse.Layer) { l.Activation = sparse.LeakyReLU },
		func(l *sparse.Layer) { l.Activation, l.Slope = sparse.LeakyReLU, 0.1 },
		func(l *sparse.Layer) { l.LayerNorm = true },
		func(l *sparse.Layer) { l.LayerNorm, l.Epsilon = true, 0.1 },
		func(l *sparse.Layer) { l.Scale = []float64{2} },
		func(l *sparse.Layer) { l.Shift = []float64{2} },
		func(l *sparse.Layer) { l.Residual = 1 },
		func(l *sparse.Layer) { l.Residual = 2 },
		func(l *sparse.Layer) { l.Softmax = sparse.Probabilities },
		func(l *sparse.Layer) { l.Softmax = sparse.LogProbabilities },
	} {
		l := diagonal(2, 1, 0)
		change(l)
		c, err := (&loader[float32]{self: roomy}).check(l)
		require.NoError(t, err)
		require.NotContains(t, seen, c.Digest, "change %d", i)
		seen[c.Digest] = i
	}
}

func TestBadStepsAreRefused(t *testing.T) {
	for want, change := range map[string]func(sparse.Stack){
		"end inside the residual block that layer 2 begins": func(s sparse.Stack) { s[1].Residual = math.MaxInt },
		"layer 2 begins a residual block inside":            func(s sparse.Stack) { s[0].Residual, s[1].Residual = 2, 1 },
		"layer 2: epsilon 1e-60 is too small for float32":   func(s sparse.Stack) { s[1].LayerNorm, s[1].Epsilon = true, 1e-60 },
		"layer 2: 4e+60 is too large for float32":           func(s sparse.Stack) { s[1].Scale = []float64{1e60} },
		"layer 2: a weight or bias overflows":               func(s sparse.Stack) { s[1].Scale = []float64{1e308} },
	} {
		network := sparse.Stack{diagonal(2, 4, 0), diagonal(2, 4, 0), diagonal(2, 4, 0)}
		change(network)
		for _, fold := range []bool{false, true} {
			r := rig[float32]{ranks: 3, network: network, options: Options[float32]{Fold: fold}}
			require.ErrorContains(t, r.try(t, func(context.Context, *Pipeline[float32]) {}), want)
		}
	}
}

// roomy is a rank with memory to spare.
var roomy = plan.Rank{Budget: memory.Budget{Bytes: 1 << 30}}

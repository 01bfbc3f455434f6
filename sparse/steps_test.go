package sparse_test

import (
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/millrace-hpc/millrace/sparse"
)

func ExampleFuse() {
	product := sparse.LayerOf(mat.NewDense(2, 2, []float64{1, 0, 2, -1}))
	product.Linear = true
	batchNorm := sparse.Identity(2)
	batchNorm.Scale, batchNorm.Shift = []float64{10, 100}, []float64{1, 2}
	if err := batchNorm.SetActivation("gelu"); err != nil {
		log.Fatal(err)
	}

	layers, err := sparse.Fuse(sparse.Stack{product, batchNorm})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(layers), layers[0].Weight, layers[0].Bias, layers[0].ActivationName())
	// Output: 1 [10 20 -100] [1 2] gelu
}

// step returns an identity layer of three neurons that has been changed.
func step(change func(*sparse.Layer)) *sparse.Layer {
	l := sparse.Identity(3)
	change(l)
	return l
}

func reference(t *testing.T, layers ...*sparse.Layer) []float64 {
	out, err := sparse.Reference(t.Context(), sparse.Stack(layers), sparse.BatchOf[float64](mat.NewDense(1, 3, []float64{-1, 1, 9})))
	require.NoError(t, err)
	return mat.Row(nil, 0, out)
}

func TestActivationsByName(t *testing.T) {
	for name, want := range map[string][]float64{
		"relu": {0, 1, 9}, "none": {-1, 1, 9}, "relu6": {0, 1, 6}, "leaky-relu": {-0.01, 1, 9}, "leaky-relu:0.25": {-0.25, 1, 9},
		"gelu": {-0.1586553, 0.8413447, 9}, "gelu-tanh": {-0.1588080, 0.8411920, 9}, "silu": {-0.2689414, 0.7310586, 8.9988894},
		"tanh": {-0.7615942, 0.7615942, 1}, "sigmoid": {0.2689414, 0.7310586, 0.9998766},
	} {
		l := sparse.Identity(3)
		require.NoError(t, l.SetActivation(name))
		require.InDeltaSlice(t, want, reference(t, l), 1e-7, name)
		again := step(func(again *sparse.Layer) { again.Cap = l.Cap })
		require.NoError(t, again.SetActivation(l.ActivationName()))
		require.Equal(t, l, again)
	}
	for _, name := range []string{"", "elu", "gelu:1", "none:1", "leaky-relu:", "leaky-relu:inf"} {
		require.ErrorContains(t, new(sparse.Layer).SetActivation(name), fmt.Sprintf("%q", name))
	}
}

func TestReferenceTakesTheStepsInOrder(t *testing.T) {
	// The mean is 3 and the variance 56/3, which epsilon brings to 25.
	norm := step(func(l *sparse.Layer) {
		l.LayerNorm, l.Epsilon, l.Scale, l.Shift, l.Residual = true, 25-56.0/3, []float64{5}, []float64{0, 3, 0}, 2
	})
	relu := step(func(l *sparse.Layer) { l.Linear, l.Cap = false, 2 })
	require.InDeltaSlice(t, []float64{-1, 2, 11}, reference(t, norm, relu), 1e-14)
	sum := math.Exp(-1) + math.Exp(2) + math.Exp(11)
	relu.Softmax = sparse.Probabilities
	require.InDeltaSlice(t, []float64{math.Exp(-1) / sum, math.Exp(2) / sum, math.Exp(11) / sum}, reference(t, norm, relu), 1e-14)
	relu.Softmax = sparse.LogProbabilities
	require.InDeltaSlice(t, []float64{-1 - math.Log(sum), 2 - math.Log(sum), 11 - math.Log(sum)}, reference(t, norm, relu), 1e-14)
}

func TestMalformedBlocksAreRefused(t *testing.T) {
	opens := step(func(l *sparse.Layer) { l.Residual = 2 })
	for want, layers := range map[string]sparse.Stack{
		"end inside the residual block that layer 1 begins": {opens},
		"layer 2 begins a residual block inside":            {opens, opens, sparse.Identity(3)},
		"layers 1 to 2 takes 3 neurons, but gives 1":        {opens, sparse.LayerOf(mat.NewDense(3, 1, nil))},
	} {
		_, err := sparse.Reference(t.Context(), layers, &sparse.Batch[float32]{Width: 3})
		require.ErrorContains(t, err, want)
	}
}

func TestFuseKeepsTheFunction(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	numbers := func(n int) []float64 {
		x := make([]float64, n)
		for i := range x {
			x[i] = random.NormFloat64()
		}
		return x
	}
	changes := []func(*sparse.Layer){
		func(l *sparse.Layer) { *l = *sparse.LayerOf(mat.NewDense(3, 3, numbers(9))); l.Linear = true },
		func(l *sparse.Layer) { l.Scale, l.Shift = numbers(3), numbers(1) },
		func(l *sparse.Layer) { l.Bias = numbers(3) },
		func(l *sparse.Layer) { l.Shift = []float64{300, 0, -200} },
		func(l *sparse.Layer) { l.LayerNorm, l.Epsilon = true, 0.1 },
		func(l *sparse.Layer) { l.Linear, l.Activation = false, sparse.Activation(random.IntN(7)) },
		func(l *sparse.Layer) { l.Cap = 0.5 },
		func(l *sparse.Layer) { l.Softmax = sparse.LogProbabilities },
	}
	for range 3000 {
		layers, blockEnd := make(sparse.Stack, 6), 0
		for i := range layers {
			layers[i] = sparse.Identity(3)
			for _, change := range changes {
				if random.IntN(6) == 0 {
					change(layers[i])
				}
			}
			if i >= blockEnd && random.IntN(4) == 0 {
				layers[i].Residual = 1 + random.IntN(len(layers)-i)
				blockEnd = i + layers[i].Residual
			}
		}
		want := reference(t, layers...)
		fused, err := sparse.Fuse(layers)
		require.NoError(t, err)
		require.InDeltaSlice(t, want, reference(t, fused...), 1e-10*max(1, floats.Norm(want, 1)))
		require.Equal(t, want, reference(t, layers...), "the given layers changed")
	}
}

func TestFuseLeavesOnlyProducts(t *testing.T) {
	product := sparse.LayerOf(mat.NewDense(3, 3, []float64{1, 2, 0, 0, 3, 4, 5, 0, 6}))
	product.Linear = true
	scale := step(func(l *sparse.Layer) { l.Scale, l.Shift = []float64{1, 2, 3}, []float64{4} })
	gelu := step(func(l *sparse.Layer) { l.Linear, l.Activation = false, sparse.GELU })
	opens := step(func(l *sparse.Layer) { l.LayerNorm, l.Residual = true, 5 })
	softmax := step(func(l *sparse.Layer) { l.Softmax = sparse.Probabilities })

	fused, err := sparse.Fuse(sparse.Stack{scale, product, scale, gelu, opens, product, gelu, scale, product, softmax})
	require.NoError(t, err)
	require.Len(t, fused, 3)
	for _, l := range fused {
		require.Equal(t, product.Source, l.Source)
		require.Empty(t, append(l.Scale, l.Shift...))
	}

	huge := step(func(l *sparse.Layer) { l.Scale = []float64{1e200} })
	_, err = sparse.Fuse(sparse.Stack{huge, huge})
	require.ErrorContains(t, err, "layer 2: a weight or bias overflows")
}

// In each case the inputs have a spread of 1/8, so 8 times the mean is how far that is above the spread.
func TestFuseKeepsOnlyShiftsThatWouldCancel(t *testing.T) {
	product := sparse.LayerOf(mat.NewDense(3, 3, []float64{0.1, -0.7, 0, 0.4, 0.3, -0.9, 0.5, 0, 0.6}))
	for mean, kept := range map[float64]bool{0.125: false, 1: false, 64: true, 1 << 30: true} {
		centre := step(func(l *sparse.Layer) { l.Shift = []float64{-mean} })
		scale := step(func(l *sparse.Layer) { l.Scale, l.Shift = []float64{7.3}, []float64{0.1, 0.2, 0.3} })
		shrink := step(func(l *sparse.Layer) { l.Scale = []float64{1e-6} })
		tanh := step(func(l *sparse.Layer) { l.Linear, l.Activation = false, sparse.Tanh })
		x := sparse.BatchOf[float64](mat.NewDense(1, 3, []float64{mean, mean + 0.125, mean - 0.25}))
		for _, layers := range []sparse.Stack{{centre, scale, product}, {centre, scale, shrink, product}, {centre, scale, tanh}} {
			fused, err := sparse.Fuse(layers)
			require.NoError(t, err)
			require.Len(t, fused, 1)
			require.Equal(t, kept, len(fused[0].Shift) > 0, "mean %v", mean)
			again, err := sparse.Fuse(fused)
			require.NoError(t, err)
			require.Equal(t, fused, again)
			if kept && fused[0].Edges() > fused[0].Out {
				lowered, err := fused[0].Lower()
				require.NoError(t, err)
				require.Same(t, &fused[0].Weight[0], &lowered.Ops[1].Weights.Weight[0], "it is not fused again")
			}
			want, err := sparse.Reference(t.Context(), layers, x)
			require.NoError(t, err)
			got, err := sparse.Reference(t.Context(), fused, x)
			require.NoError(t, err)
			require.InDeltaSlice(t, want.Values, got.Values, 1e-14)
		}
	}
}

package generate

import (
	"iter"
	"math"
	"math/rand/v2"

	"github.com/millrace-hpc/millrace/internal/ordered"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/internal/challenge"
)

// Random returns a network with no structure: each neuron has 32 sources of
// its own (or all, if there are fewer), with random weights of both signs that
// float32 holds exactly. The bias is zero and the cap is 32.
//
// A neuron's weights sum to one, and so do their squares, so a layer keeps both
// the mean and the spread of a row. Over hundreds of layers, activations
// neither die nor saturate, rows stay distinct, and rounding errors are not
// amplified. A skipped or miswired layer therefore shows in the output.
func Random(neurons, layers int, seed uint64) (*Network, error) {
	if err := checkSize(neurons, layers); err != nil {
		return nil, err
	}
	jobs := func(first, end int) iter.Seq[ordered.Job[*sparse.Layer]] {
		return func(yield func(ordered.Job[*sparse.Layer]) bool) {
			for l := first; l < end; l++ {
				if !yield(func() (*sparse.Layer, error) { return randomLayer(neurons, stream(seed, layerStreams+uint64(l))), nil }) {
					return
				}
			}
		}
	}
	return &Network{Cap: challenge.Cap, neurons: neurons, layers: layers, jobs: jobs}, nil
}

// Rows take the streams from 0, and layers those from layerStreams.
const layerStreams = 1 << 63

// stream returns one of a seed's independent generators.
func stream(seed, number uint64) *rand.Rand {
	// Neighbouring PCG states give related values at first, so scatter them.
	const golden = 0x9e3779b97f4a7c15
	mixer := rand.NewPCG(seed*golden, number*golden)
	return rand.New(rand.NewPCG(mixer.Uint64(), mixer.Uint64()))
}

func randomLayer(neurons int, rng *rand.Rand) *sparse.Layer {
	degree := min(fanIn, neurons)
	l := &sparse.Layer{
		In: neurons, Out: neurons, Start: evenStarts(neurons, degree),
		Source: make([]int32, neurons*degree), Weight: make([]float64, neurons*degree),
	}
	for j := range neurons {
		sources, weights := l.Column(j)
		drawSources(sources, neurons, rng)
		drawWeights(weights, rng)
	}
	return l
}

// drawSources fills dst with a random ascending subset of 0..n-1. Running sums
// of exponential gaps are uniform samples that need no sorting, and adding its
// place to each makes them distinct.
func drawSources(dst []int32, n int, rng *rand.Rand) {
	var sums [fanIn]float64
	sum := 0.0
	for k := range dst {
		sum += rng.ExpFloat64()
		sums[k] = sum
	}
	last := n - len(dst)
	scale := float64(last+1) / (sum + rng.ExpFloat64())
	for k := range dst {
		dst[k] = int32(min(int(sums[k]*scale), last) + k)
	}
}

// drawWeights fills dst with random numbers whose sum and sum of squares are
// one. Converting each product keeps arm64 from fusing it into other bits.
func drawWeights(dst []float64, rng *rand.Rand) {
	n := float64(len(dst))
	sum, squares := 0.0, 0.0
	for k := range dst {
		dst[k] = rng.Float64()
		sum += dst[k]
	}
	for k := range dst {
		dst[k] -= sum / n
		squares += float64(dst[k] * dst[k])
	}
	scale := 0.0
	if squares > 0 {
		scale = math.Sqrt((1 - 1/n) / squares)
	}
	for k := range dst {
		dst[k] = float64(float32(1/n + float64(scale*dst[k])))
	}
}

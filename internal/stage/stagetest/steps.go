package stagetest

import (
	"math"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

// These cases cover the steps of a layer besides its product.

// activations gives each one ordinary sums, and then sums of every size.
func activations[T sparse.Float](r *Rig[T]) {
	extremes := r.Dense(70, 3)
	for i := range extremes.Values {
		extremes.Values[i] = T(math.Pow(-1.35, float64(i/3-35)) * (1 + r.random.Float64()))
	}
	for i, x := range []float64{math.Inf(1), math.Inf(-1), math.NaN(), 3e38, -3e38, 1e-42, -1e-42, -13.4, -87.9, -708.9} {
		extremes.Row(i)[i%3] = T(x)
	}
	clear(extremes.Row(20))

	for i, name := range []string{"leaky-relu:0.2", "leaky-relu:0", "leaky-relu:-2", "gelu", "gelu-tanh", "silu", "tanh", "sigmoid"} {
		capped, identity := r.mixed(1)[0], sparse.Identity(3)
		capped.Cap = 0.6
		require.NoError(r, capped.SetActivation(name))
		require.NoError(r, identity.SetActivation(name))
		r.Load(2*i, capped, identity)
		r.Check(r.Job(2*i, 2*i+1, r.Dense(1+5*i, mixedWidth)))
		r.Check(r.Job(2*i+1, 2*i+2, extremes))
	}
}

// rowSteps runs the steps that sum over a row, at widths that end anywhere among the partial sums.
func rowSteps[T sparse.Float](r *Rig[T]) {
	index := 0
	for _, width := range []int{1, 2, 3, 4, 33, 70, 1031} {
		rows := r.Dense(35, width)
		clear(rows.Row(1))
		rows.Row(2)[0], rows.Row(3)[width-1], rows.Row(4)[width/2] = 900, T(math.NaN()), T(math.Inf(1))
		rows.Row(6)[0] = 1e30 // whose square overflows in float32
		for j := range width {
			rows.Row(5)[j] -= 1000
		}
		for _, change := range []func(*sparse.Layer){
			func(l *sparse.Layer) { l.LayerNorm, l.Epsilon = true, 1e-5 },
			func(l *sparse.Layer) { l.Softmax = sparse.Probabilities },
			func(l *sparse.Layer) { l.Softmax = sparse.LogProbabilities },
		} {
			l := sparse.Identity(width)
			change(l)
			r.Load(index, l)
			r.Check(r.Job(index, index+1, rows))
			index++
		}
	}
}

// model returns layers with every kind of step. Its blocks begin at layers 0, 1, 3, 4 and 7.
func (r *Rig[T]) model() []*sparse.Layer {
	const wide = 70
	layers := r.mixed(8)
	layers[0].Activation = sparse.SiLU
	layers[1], layers[2] = r.Layer(mixedWidth, Group{1, 8, 6}, Group{wide - 8, 1, 4}), r.Layer(wide, Group{mixedWidth, 1, 7})
	layers[1].Residual, layers[1].LayerNorm, layers[1].Epsilon, layers[1].Activation = 2, true, 1e-5, sparse.GELU
	layers[0].Scale, layers[0].Shift = []float64{0.3}, ramp(mixedWidth)
	layers[1].Scale, layers[2].Linear, layers[4].Shift = ramp(mixedWidth), true, []float64{-0.1}
	layers[3].Residual, layers[3].Activation = 1, sparse.Tanh
	layers[4].Residual = 3
	layers[5].LayerNorm, layers[5].Epsilon = true, 0.1
	layers[7].Residual, layers[7].Activation, layers[7].Softmax = 1, sparse.Sigmoid, sparse.LogProbabilities
	return layers
}

// ramp returns a different number for each neuron, around one.
func ramp(width int) []float64 { return floats.Span(make([]float64, width), 0.5, 1.5) }

// residualBlocks runs every range of whole blocks, and some that are not.
func residualBlocks[T sparse.Float](r *Rig[T]) {
	layers := r.model()
	scaled := []int{0, 1, 4}
	for _, i := range scaled {
		layers[i].Shift = []float64{-300} // too large to go into the bias
	}
	r.Load(0, layers...)
	for _, i := range scaled {
		before, _, _ := r.layers[i].Split()
		require.Equal(r, program.Product, before[len(before)-1].Kind, "the case must keep the shift of layer %d", i)
	}
	cuts := []int{0, 1, 3, 4, 7, 8}
	for i, first := range cuts {
		for _, end := range cuts[i+1:] {
			r.Check(r.Job(first, end, Sparse(r.Dense(1+6*end, mixedWidth))))
		}
	}

	require.ErrorContains(r, r.Try(r.Job(0, 5, r.Dense(1, mixedWidth))), "end inside the residual block that layer 5 begins")
	r.Load(5, layers[3])
	require.ErrorContains(r, r.Try(r.Job(4, 7, r.Dense(1, mixedWidth))), "layer 6 begins a residual block inside")
}

// dyingInBlocks has rows that are zero inside each block and yet live, and others
// that the blocks' sums make zero.
func dyingInBlocks[T sparse.Float](r *Rig[T]) {
	const blocks, count, width = 12, 200, 5
	for i := range blocks {
		// The block takes away each activation that is above a falling level.
		above, negated := sparse.Identity(width), sparse.Identity(width)
		above.Residual, above.Linear, above.Bias = 2, false, []float64{float64(i - blocks - 4)}
		for j := range width {
			negated.Weight[j] = above.Bias[0] - 1
		}
		r.Load(2*i, above, negated)
	}
	rows := r.Dense(count, width)
	clear(rows.Values)
	for i := range count {
		rows.Row(i)[i%width] = T(1 + r.random.IntN(blocks+5))
	}
	alive := count
	for _, end := range []int{2, 10, 2 * blocks} {
		left := r.Check(r.Job(0, end, rows))
		require.True(r, 0 < left && left < alive, "the case must lose some rows by layer %d", end)
		alive = left
	}
}

// nearTheReference ties the contract's arithmetic to the plain definition.
func nearTheReference[T sparse.Float](r *Rig[T]) {
	tolerance := map[int]float64{4: 1e-5, 8: 1e-13}[raw.Size[T]()]
	layers := r.model()
	for _, layers[7].Softmax = range []sparse.Softmax{sparse.Probabilities, sparse.LogProbabilities} {
		r.Load(0, layers...)
		job := r.Job(0, len(layers), Sparse(r.Dense(20, mixedWidth)))
		r.Check(job)
		want, err := sparse.Reference(r.Context(), sparse.Stack(layers), job.In[0].Sparse)
		require.NoError(r, err)
		require.InDeltaSlice(r, want.Values, job.Out.Values, tolerance)
	}
}

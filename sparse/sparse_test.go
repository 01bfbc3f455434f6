package sparse_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/millrace-hpc/millrace/sparse"
)

func ExampleReference() {
	layer := sparse.LayerOf(mat.NewDense(2, 2, []float64{1, 0, 2, -1}))
	layer.Bias, layer.Cap = []float64{-0.5}, 4
	inputs := sparse.BatchOf[float32](mat.NewDense(3, 2, []float64{1, 0, 0, 0.25, 0, 3}))

	out, err := sparse.Reference(context.Background(), sparse.Stack{layer}, inputs)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(out.Live)
	fmt.Println(mat.Formatted(out, mat.FormatPython()))
	// Output:
	// [0 2]
	// [[0.5, 0], [0, 0], [4, 0]]
}

func TestValidateNamesTheFault(t *testing.T) {
	for want, damage := range map[string]func(*sparse.Layer){
		"shape 0 × 2":                          func(l *sparse.Layer) { l.In = 0 },
		"need 3 offsets, not 0":                func(l *sparse.Layer) { l.Start = nil },
		"4 sources have 3 weights":             func(l *sparse.Layer) { l.Weight = l.Weight[:3] },
		"offsets run from 1 to 4":              func(l *sparse.Layer) { l.Start[0] = 1 },
		"neuron 0: offsets 0 to 9":             func(l *sparse.Layer) { l.Start[1] = 9 },
		"neuron 1: index 2 is outside 0..1":    func(l *sparse.Layer) { l.Source[3] = 2 },
		"neuron 0: index -1 is outside":        func(l *sparse.Layer) { l.Source[0] = -1 },
		"index -2147483648 is outside":         func(l *sparse.Layer) { l.Source[1] = math.MinInt32 },
		"neuron 1: index 1 follows 1":          func(l *sparse.Layer) { l.Source[2] = 1 },
		"neuron 0: the value at index 0 is Na": func(l *sparse.Layer) { l.Weight[0] = math.NaN() },
		"the value at index 1 is -Inf":         func(l *sparse.Layer) { l.Weight[3] = math.Inf(-1) },
		"2 output neurons have 3 biases":       func(l *sparse.Layer) { l.Bias = make([]float64, 3) },
		"bias 0 is +Inf":                       func(l *sparse.Layer) { l.Bias = []float64{math.Inf(1)} },
		"cap -1 is not positive":               func(l *sparse.Layer) { l.Cap = -1 },
		"2 inputs have 3 scales":               func(l *sparse.Layer) { l.Scale = make([]float64, 3) },
		"2 inputs have 3 shifts":               func(l *sparse.Layer) { l.Shift = make([]float64, 3) },
		"scale 0 is NaN":                       func(l *sparse.Layer) { l.Scale = []float64{math.NaN()} },
		"shift 0 is +Inf":                      func(l *sparse.Layer) { l.Shift = []float64{math.Inf(1)} },
		"epsilon -1 is negative":               func(l *sparse.Layer) { l.LayerNorm, l.Epsilon = true, -1 },
		"only a LayerNorm has an epsilon":      func(l *sparse.Layer) { l.Epsilon = 1 },
		"cannot have -1 layers":                func(l *sparse.Layer) { l.Residual = -1 },
		"there is no activation 7":             func(l *sparse.Layer) { l.Activation = 7 },
		"there is no softmax 3":                func(l *sparse.Layer) { l.Softmax = 3 },
		"cannot have the activation gelu":      func(l *sparse.Layer) { l.Linear, l.Activation = true, sparse.GELU },
		"only leaky-relu has a slope":          func(l *sparse.Layer) { l.Slope = 1 },
		"the slope is NaN":                     func(l *sparse.Layer) { l.Activation, l.Slope = sparse.LeakyReLU, math.NaN() },
	} {
		l := sparse.LayerOf(mat.NewDense(2, 2, []float64{1, 2, 3, 4}))
		require.NoError(t, l.Validate())
		damage(l)
		require.ErrorContains(t, l.Validate(), want)
	}
}

func TestSliceSharesRows(t *testing.T) {
	all := sparse.BatchOf[float64](mat.NewDense(3, 2, []float64{1, 0, 0, 2, 3, 4}))
	tail, err := all.Slice(1, 3)
	require.NoError(t, err)
	require.NoError(t, tail.Validate())
	index, value := tail.Row(1)
	require.Equal(t, []int32{0, 1}, index)
	require.Equal(t, []float64{3, 4}, value)

	_, err = all.Slice(2, 4)
	require.ErrorContains(t, err, "no range within 3 rows")
}

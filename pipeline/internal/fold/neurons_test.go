package fold

import (
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

func TestLayerMergesThroughItsSources(t *testing.T) {
	// Sources 0 and 2 are one class, so outputs 0 to 2 are one function. Output 3 differs in its bias.
	l := sparse.LayerOf(mat.NewDense(3, 5, []float64{
		1, 3, 1, 1, 0,
		5, 5, 5, 5, 7,
		2, 0, 2, 2, 0,
	}))
	l.Bias = []float64{1, 1, 1, 2, 1}
	lowered, err := l.Lower()
	require.NoError(t, err)
	folded, classes := Layer(lowered, Classes{1, 0, 1}, false)
	require.Equal(t, Classes{0, 0, 0, 1, 2}, classes)
	require.Equal(t, &program.Matrix{
		In: 2, Out: 3, Start: []int64{0, 2, 4, 5}, Source: []int32{0, 1, 0, 1, 0}, Weight: []float64{5, 3, 5, 3, 7}, Bias: []float64{1, 2, 1},
	}, folded.Weights())

	same, classes := Layer(folded, nil, false)
	require.Same(t, folded.Weights(), same.Weights())
	require.Empty(t, classes)
}

func TestTheChallengeFoldsTwentyThreeTimes(t *testing.T) {
	network, err := generate.RadixNet(1024, 120)
	require.NoError(t, err)
	var classes Classes
	before, after := 0, 0
	for l, err := range network.Layers(t.Context(), 0, network.Len()) {
		require.NoError(t, err)
		before += l.Edges()
		folded, err := l.Lower()
		require.NoError(t, err)
		folded, classes = Layer(folded, classes, false)
		after += folded.Weights().Edges()
	}
	require.InDelta(t, 23, float64(before)/float64(after), 0.99)
}

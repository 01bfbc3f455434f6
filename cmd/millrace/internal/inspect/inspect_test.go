package inspect

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

func TestStepsAreNamed(t *testing.T) {
	network := sparse.Stack{sparse.Identity(2), sparse.Identity(2), sparse.Identity(2), sparse.Identity(2)}
	network[0].Residual, network[0].LayerNorm = 4, true
	require.NoError(t, network[0].SetActivation("leaky-relu:0.2"))
	network[3].Softmax = sparse.LogProbabilities

	n, err := OfNetwork(t.Context(), network)
	require.NoError(t, err)
	var got [][]any
	for _, r := range n.Runs {
		got = append(got, []any{r.End, r.Activation, r.Steps})
	}
	require.Equal(t, [][]any{
		{1, "leaky-relu:0.2", "residual block begins, LayerNorm"}, {3, "none", ""}, {4, "none", "residual block ends, log-softmax"},
	}, got)
	require.Equal(t, 3*2*tileBytesPerNeuron, n.TileBytes)

	_, err = OfNetwork(t.Context(), network[:3])
	require.ErrorContains(t, err, "end inside the residual block that layer 1 begins")
}

func TestWiringShowsWhatACPUCanSkip(t *testing.T) {
	challenge, err := generate.RadixNet(1024, 3)
	require.NoError(t, err)
	n, err := OfNetwork(t.Context(), challenge)
	require.NoError(t, err)
	require.Equal(t, [][]int{{1, 2}, {0}}, [][]int{n.InPlace, n.ByRow})

	const features = 100_000
	n, err = OfNetwork(t.Context(), sparse.Stack{{In: features, Out: 1, Start: []int64{0, 1}, Source: []int32{5}, Weight: []float64{1}}})
	require.NoError(t, err)
	require.Equal(t, []int{2 * features * tileBytesPerNeuron, 2 * tileBytesPerNeuron}, []int{n.TileBytes, n.SparseTileBytes})
}

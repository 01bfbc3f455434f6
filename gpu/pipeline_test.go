//go:build cuda && standin

package gpu_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace"
	"github.com/millrace-hpc/millrace/sparse"
)

// ownInputs is a user's type, of which a pipeline knows nothing.
type ownInputs struct{ *sparse.Batch[float32] }

func TestAnIndexOutOfRangeNeverReachesTheDevice(t *testing.T) {
	double := &sparse.Layer{In: 1, Out: 1, Start: []int64{0, 1}, Source: []int32{0}, Weight: []float64{2}}
	p, err := millrace.Open(t.Context(), sparse.Stack{double}, millrace.Options[float32]{Device: millrace.CUDA})
	require.NoError(t, err)
	infer := func(index int32) (*sparse.Output[float32], error) {
		return p.Infer(t.Context(), ownInputs{&sparse.Batch[float32]{Width: 1, Start: []int64{0, 1}, Index: []int32{index}, Value: []float32{3}}})
	}
	for _, index := range []int32{-1, 1, 1 << 30} {
		_, err := infer(index)
		require.ErrorContains(t, err, "is outside 0..0")
	}
	out, err := infer(0)
	require.NoError(t, err)
	require.Equal(t, []float32{6}, out.Values)
	require.NoError(t, p.Close())
}

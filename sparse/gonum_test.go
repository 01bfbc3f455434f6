package sparse

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"
)

func TestBatchOfReadsAViewInPlace(t *testing.T) {
	view := mat.NewDense(3, 4, []float64{9, 9, 9, 9, 9, 1, 0, 9, 9, 2, 3, 9}).Slice(1, 3, 1, 3)
	want := &Batch[float32]{Width: 2, Start: []int64{0, 1, 3}, Index: []int32{0, 0, 1}, Value: []float32{1, 2, 3}}
	require.Equal(t, want, BatchOf[float32](view))
	require.Equal(t, want, BatchOf[float32](struct{ mat.Matrix }{view}))
	require.Equal(t, &Batch[float32]{Start: []int64{0}}, BatchOf[float32](new(mat.Dense)))
}

func TestDenseBatchOfHasTheRowsOfBatchOf(t *testing.T) {
	whole := mat.NewDense(1200, 1000, nil)
	whole.Apply(func(i, j int, _ float64) float64 { return float64((i*7+j)%5) * -0.1 }, whole) // with zeros of -0
	for _, m := range []mat.Matrix{whole, whole.Slice(3, 900, 5, 800), whole.Slice(0, 4, 0, 9).T()} {
		dense := DenseBatchOf[float32](m)
		require.NoError(t, dense.Validate())
		require.False(t, slices.ContainsFunc(dense.Values, func(x float32) bool { return x == 0 && math.Signbit(float64(x)) }))
		rows, _ := m.Dims()
		got, err := dense.Slice(0, rows)
		require.NoError(t, err)
		require.Equal(t, BatchOf[float32](m), got)
		_, err = dense.Slice(1, rows+1)
		require.ErrorContains(t, err, "no range")
	}
}

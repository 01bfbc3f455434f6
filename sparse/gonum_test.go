package sparse

import (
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

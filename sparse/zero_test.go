package sparse

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"gonum.org/v1/gonum/mat"

	"github.com/millrace-hpc/millrace/internal/zerotest"
)

func TestZeroValues(t *testing.T) {
	zerotest.Sweep{
		Funcs: []any{LayerOf, Identity, Fuse, BatchOf[float32], DenseBatchOf[float32], Reference[float32]},
		Good: func(t *testing.T) []any {
			m := mat.NewDense(2, 2, []float64{1, 2, 3, 4})
			out := &Output[float32]{Rows: 2, Width: 2, Live: []int{1}, Values: []float32{1, 2}}
			return []any{t.Context(), 1, "gelu", out, LayerOf(m), BatchOf[float32](m), DenseBatchOf[float32](m), Stack{LayerOf(m)}}
		},
	}.Run(t)
}

func TestWhatIsMadeOfNilIsRefused(t *testing.T) {
	var none *mat.Dense
	assert.Error(t, LayerOf(none).Validate())
	assert.Error(t, BatchOf[float32](none).Validate())
	assert.Error(t, DenseBatchOf[float32](none).Validate())

	_, err := Reference(t.Context(), Stack{nil}, &Batch[float32]{Width: 1})
	assert.EqualError(t, err, "layer 1: the layer is nil")
}

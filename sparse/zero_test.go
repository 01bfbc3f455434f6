package sparse

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"gonum.org/v1/gonum/mat"
)

func TestWhatIsMadeOfNilIsRefused(t *testing.T) {
	var none *mat.Dense
	assert.Error(t, LayerOf(none).Validate())
	assert.Error(t, BatchOf[float32](none).Validate())
	assert.Error(t, DenseBatchOf[float32](none).Validate())

	_, err := Reference(t.Context(), Stack{nil}, &Batch[float32]{Width: 1})
	assert.EqualError(t, err, "layer 1: the layer is nil")
}

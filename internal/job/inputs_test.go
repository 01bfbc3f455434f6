package job

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

func TestAPanicWhileReadingInputsFailsTheJob(t *testing.T) {
	network, err := generate.Random(64, 2, 1)
	require.NoError(t, err)
	_, err = Run(t.Context(), Spec[float32]{Network: network, Inputs: func() (sparse.Inputs[float32], error) { panic("planted") }})
	require.ErrorContains(t, err, "panic: planted")
	require.ErrorContains(t, err, "inputs_test.go")
}

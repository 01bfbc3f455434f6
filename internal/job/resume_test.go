package job

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/cpu"
	"github.com/millrace-hpc/millrace/pipeline"
)

// TestRoundingKeepsItsWords guards checkpoints, which store them.
func TestRoundingKeepsItsWords(t *testing.T) {
	device, err := cpu.Open[float32](cpu.Options{Kernel: "portable"})
	require.NoError(t, err)
	defer device.Close()
	portable := pipeline.Stage{Rounding: device.Info().Rounding, First: 2, End: 5}
	fused := pipeline.Stage{Device: "cuda (a portable workstation's)", End: 2}

	assert.Equal(t, "assembly or CUDA", rounding([]pipeline.Stage{fused}))
	assert.Equal(t, "portable "+runtime.GOARCH, rounding([]pipeline.Stage{portable, portable}))
	assert.Equal(t, "partly portable (layers 3-5)", rounding([]pipeline.Stage{fused, portable}))
}

package generate

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/zerotest"
)

func TestZeroValues(t *testing.T) {
	images := filepath.Join(t.TempDir(), "images")
	require.NoError(t, os.WriteFile(images, idx(1, make([]byte, side*side)), 0o666))
	zerotest.Sweep{
		Funcs: []any{Inputs[float32], MNIST[float32], RadixNet, Random},
		Good: func(t *testing.T) []any {
			network, err := RadixNet(32, 2)
			require.NoError(t, err)
			rows, err := Inputs[float32](2, 32, 1)
			require.NoError(t, err)
			enlarged, err := MNIST[float32](t.Context(), images, 1024)
			require.NoError(t, err)
			return []any{t.Context(), network, rows, enlarged, images, 1, uint64(1), zerotest.Named("neurons", 1024)}
		},
	}.Run(t)
}

//go:build long

package generate

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/testenv"
)

// The inputs for 1024 neurons are compared byte for byte in package files.
func TestLongMNISTGivesTheOfficialCounts(t *testing.T) {
	for neurons, want := range map[int]int{4096: 25_019_051, 16384: 98_858_913, 65536: 392_191_985} {
		t.Run(fmt.Sprint(neurons), func(t *testing.T) {
			inputs, err := MNIST[float32](t.Context(), testenv.Data(t, "mnist/train-images-idx3-ubyte.gz"), neurons)
			require.NoError(t, err)
			entries := 0
			for first := 0; first < 60000; first += 1000 {
				b, err := inputs.Slice(first, first+1000)
				require.NoError(t, err)
				entries += len(b.Index)
			}
			require.Equal(t, want, entries)
		})
	}
}

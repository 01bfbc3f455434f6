package generate

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/testenv"
)

func BenchmarkLayers(b *testing.B) {
	const neurons, layers = 65536, 24
	radix, err := RadixNet(neurons, layers)
	require.NoError(b, err)
	random, err := Random(neurons, layers, 1)
	require.NoError(b, err)
	for name, network := range map[string]*Network{"radixnet": radix, "random": random} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				for _, err := range network.Layers(b.Context(), 0, layers) {
					require.NoError(b, err)
				}
			}
			b.ReportMetric(float64(b.N)*layers/b.Elapsed().Seconds(), "layers/s")
		})
	}
}

func BenchmarkMNIST(b *testing.B) {
	path := testenv.Data(b, "mnist/train-images-idx3-ubyte.gz")
	for b.Loop() {
		inputs, err := MNIST[float32](b.Context(), path, 1024)
		require.NoError(b, err)
		_, err = inputs.Slice(0, 1)
		require.NoError(b, err)
	}
}

package files_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/testenv"
	"github.com/millrace-hpc/millrace/sparse/files"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

// BenchmarkOfficial reads the challenge's 1024 × 120 case in each format.
func BenchmarkOfficial(b *testing.B) {
	archive, images := testenv.Data(b, "challenge/neuron1024.tar.gz"), testenv.Data(b, "challenge/sparse-images-1024.tsv.gz")
	scratch := b.TempDir()
	at := func(name string) string { return filepath.Join(scratch, name) }
	network, err := generate.RadixNet(1024, 120)
	require.NoError(b, err)
	for _, name := range []string{"layers", "layers.safetensors"} {
		require.NoError(b, files.WriteNetwork(b.Context(), at(name), network))
	}
	for _, name := range []string{"images.tsv", "images.safetensors"} {
		require.NoError(b, files.ConvertInputs(b.Context(), at(name), images, files.Options{Neurons: 1024}))
	}

	for _, path := range []string{at("layers"), archive, at("layers.safetensors")} {
		b.Run(filepath.Base(path), func(b *testing.B) {
			for b.Loop() {
				_, err := readNetwork(b, path, files.Options{})
				require.NoError(b, err)
			}
		})
	}
	for _, path := range []string{at("images.tsv"), images, at("images.safetensors")} {
		b.Run(filepath.Base(path), func(b *testing.B) {
			for b.Loop() {
				inputs, err := files.OpenInputs[float32](path, 1024, files.Options{})
				require.NoError(b, err)
				require.NoError(b, inputs.Close())
			}
		})
	}
}

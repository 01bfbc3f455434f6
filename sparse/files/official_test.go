//go:build !race

package files_test

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/testenv"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

// These tests are arithmetic on full-size files, which the race detector would
// slow tenfold. Smaller tests cover the same goroutines.

func sha256Of(t *testing.T, paths ...string) string {
	sum := sha256.New()
	for _, path := range paths {
		sum.Write(contentsOf(t, path))
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

func TestGeneratedLayersAreTheOfficialFiles(t *testing.T) {
	network, err := generate.RadixNet(1024, 120)
	require.NoError(t, err)
	folder := filepath.Join(t.TempDir(), "neuron1024")
	require.NoError(t, files.WriteNetwork(t.Context(), folder, network))
	var paths []string
	for k := 1; k <= 120; k++ {
		paths = append(paths, fmt.Sprintf("%s/n1024-l%d.tsv", folder, k))
	}
	require.Equal(t, "275d0937d95ec98b267e1f3d4751655f1d3bb5f944ecd6e458b390e15d9df07e", sha256Of(t, paths...))
}

func TestTheOfficialArchiveHoldsTheGeneratedLayers(t *testing.T) {
	official, err := files.OpenNetwork(testenv.Data(t, "challenge/neuron1024.tar.gz"), files.Options{})
	require.NoError(t, err)
	defer official.Close()
	generated, err := generate.RadixNet(1024, 120)
	require.NoError(t, err)
	packedHash := func(network sparse.Network) string {
		path := filepath.Join(t.TempDir(), "net.safetensors")
		require.NoError(t, files.WriteNetwork(t.Context(), path, network))
		return sha256Of(t, path)
	}
	require.Equal(t, packedHash(generated), packedHash(official))
}

const officialImages = "af5805b5f04c31a2b7c33f2fdd93e748d8538e4471a9bc48f6e33b561863a619"

func TestGeneratedInputsAreTheOfficialFile(t *testing.T) {
	inputs, err := generate.MNIST[float32](t.Context(), testenv.Data(t, "mnist/train-images-idx3-ubyte.gz"), 1024)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "images.tsv")
	require.NoError(t, files.WriteInputs(t.Context(), path, inputs))
	require.Equal(t, officialImages, sha256Of(t, path))
}

func TestTheOfficialInputsSurvivePacking(t *testing.T) {
	packed, text := filepath.Join(t.TempDir(), "images.safetensors"), filepath.Join(t.TempDir(), "images.tsv")
	require.NoError(t, files.ConvertInputs(t.Context(), packed, testenv.Data(t, "challenge/sparse-images-1024.tsv.gz"), files.Options{}))
	require.NoError(t, files.ConvertInputs(t.Context(), text, packed, files.Options{}))
	require.Equal(t, officialImages, sha256Of(t, text))
}

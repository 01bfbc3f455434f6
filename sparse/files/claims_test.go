package files_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

func TestNothingIsWrittenOverAnOpenFile(t *testing.T) {
	t.Chdir(t.TempDir())
	made, err := generate.Random(64, 2, 1)
	require.NoError(t, err)
	require.NoError(t, files.WriteNetwork(t.Context(), "net", made))
	require.NoError(t, os.WriteFile("in.tsv", []byte("1 9 1\n"), 0o600))
	require.NoError(t, os.Symlink("in.tsv", "link.tsv"))
	network, err := files.OpenNetwork("net", files.Options{})
	require.NoError(t, err)
	inputs, err := files.OpenInputs[float32]("in.tsv", 64, files.Options{})
	require.NoError(t, err)
	found, err := files.CreateCategories[float32]("net/found.tsv")
	require.NoError(t, err)

	require.ErrorContains(t, files.WriteNetwork(t.Context(), "./net/", network), "which is also the network")
	require.ErrorContains(t, files.WriteInputs(t.Context(), "link.tsv", inputs), "link.tsv, which is also the input")
	require.ErrorContains(t, files.ConvertInputs(t.Context(), "link.tsv", "in.tsv", files.Options{}), "which is also the input")
	require.NoError(t, files.ConvertInputs(t.Context(), "in.tsv", "in.tsv", files.Options{}), "in place, on purpose")

	t.Chdir("net")
	refusals := map[string]string{
		"n64-l2.tsv":  "which is n64-l2.tsv of the network",
		"n64-l3.tsv":  "would take for part of the network",
		"../link.tsv": "which is also the input",
		"found.tsv":   "which is also the categories",
	}
	for path, want := range refusals {
		_, err = files.CreateOutput[float32](path, 1, 1)
		require.ErrorContains(t, err, want)
		_, err = files.CreateCategories[float32](path)
		require.ErrorContains(t, err, want)
		_, err = files.CreatePredictions[float32](path, 1)
		require.ErrorContains(t, err, want)
	}

	require.NoError(t, network.Close())
	require.NoError(t, inputs.Close())
	found.Discard()
	for path := range refusals {
		w, err := files.CreateOutput[float32](path, 1, 1)
		require.NoError(t, err, "once the others are closed")
		w.Discard()
	}
}

func TestARefusedWriteLeavesNoFile(t *testing.T) {
	folder := t.TempDir()
	t.Chdir(folder)
	one := &sparse.Batch[float32]{Width: 1, Start: []int64{0, 1}, Index: []int32{0}, Value: []float32{1}}
	layer := &sparse.Layer{In: 1, Out: 1, Start: []int64{0, 0}}

	require.Error(t, files.WriteInputs(t.Context(), "", one))
	require.Error(t, files.WriteInputs(t.Context(), "nil.npy", (*sparse.Batch[float32])(nil)))
	require.Error(t, files.WriteNetwork(t.Context(), "", sparse.Stack{layer}))
	require.Error(t, files.WriteNetwork(t.Context(), "nil", sparse.Stack{layer, nil}))
	require.Error(t, files.WriteNetwork(t.Context(), "nil", (*files.Network)(nil)))
	left, err := os.ReadDir(folder)
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestAPackedNetworkIsRewrittenInPlace(t *testing.T) {
	t.Chdir(t.TempDir())
	made, err := generate.Random(64, 3, 1)
	require.NoError(t, err)
	require.NoError(t, files.WriteNetwork(t.Context(), "net.safetensors", made))
	shorter, err := files.OpenNetwork("net.safetensors", files.Options{Layers: 2})
	require.NoError(t, err)
	require.NoError(t, files.WriteNetwork(t.Context(), "net.safetensors", shorter))
	require.NoError(t, shorter.Close())

	rewritten, err := files.OpenNetwork("net.safetensors", files.Options{})
	require.NoError(t, err)
	require.Equal(t, 2, rewritten.Len())
	require.NoError(t, rewritten.Close())
}

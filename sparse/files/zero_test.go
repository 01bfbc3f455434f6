package files_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/zerotest"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

func TestZeroValues(t *testing.T) {
	zerotest.Sweep{
		Funcs: []any{
			files.Identify, files.ReadCategories, files.OpenNetwork, files.OpenInputs[float32],
			files.OpenShards[float32], files.OpenShared[float32], files.ConvertShards, files.OpenOutput, files.ReadLabels, files.MayHaveLabels,
			files.WriteNetwork, files.WriteInputs[float32], files.ConvertInputs,
			files.CreateCategories[float32], files.CreateOutput[float32], files.CreatePredictions[float32],
		},
		Good: func(t *testing.T) []any {
			options := files.Options{Bias: new(0.0), Neurons: 1}
			triplets, folder := put(t, "one.tsv", "1\t1\t1\n"), t.TempDir()
			network, err := files.OpenNetwork(triplets, options)
			require.NoError(t, err)
			t.Cleanup(func() { network.Close() })
			inputs, err := files.OpenInputs[float32](triplets, 1, options)
			require.NoError(t, err)
			t.Cleanup(func() { inputs.Close() })
			writer, err := files.CreatePredictions[float32](filepath.Join(folder, "best.tsv"), 1)
			require.NoError(t, err)
			t.Cleanup(writer.Discard)

			alone := files.Peers{Size: 1, AllGather: func(_ context.Context, mine []byte) ([][]byte, error) { return [][]byte{mine}, nil }}
			out := filepath.Join(folder, "out.tsv")
			return []any{
				t.Context(), 1, &options, network, inputs, writer,
				&sparse.Output[float32]{Rows: 1, Width: 1, Live: []int{0}, Values: []float32{1}},
				out, zerotest.Named("WriteNetwork.path", filepath.Join(folder, "network")),
				zerotest.Named("ReadCategories.path", put(t, "truth.tsv", "1\n")), zerotest.Named("Identify.path", triplets),
				zerotest.Named("OpenNetwork.path", triplets), zerotest.Named("OpenInputs.path", triplets), zerotest.Named("ConvertInputs.src", triplets),
				[]int{0}, &files.NotSharedError{}, alone, []string{triplets}, zerotest.Named("OpenOutput.path", triplets), zerotest.Named("ReadLabels.path", put(t, "labels.txt", "1\n")),
			}
		},
	}.Run(t)
}

func TestZeroValuesWriteNothing(t *testing.T) {
	folder := t.TempDir()
	t.Chdir(folder)
	one := &sparse.Batch[float32]{Width: 1, Start: []int64{0, 1}, Index: []int32{0}, Value: []float32{1}}
	layer := &sparse.Layer{In: 1, Out: 1, Start: []int64{0, 0}}

	require.Error(t, files.WriteInputs(t.Context(), "", one))
	require.Error(t, files.WriteInputs(t.Context(), "nil.npy", (*sparse.Batch[float32])(nil)))
	require.Error(t, files.WriteNetwork(t.Context(), "", sparse.Stack{layer}))
	require.Error(t, files.WriteNetwork(t.Context(), "nil", sparse.Stack{layer, nil}))
	left, err := os.ReadDir(folder)
	require.NoError(t, err)
	require.Empty(t, left)
}

package outfile_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/fileio/outfile"
	"github.com/millrace-hpc/millrace/sparse"
)

func TestTheBestClassesAloneGiveTheSameBytes(t *testing.T) {
	write := func(add func(*outfile.Writer[float32]) error) []byte {
		path := filepath.Join(t.TempDir(), "best.tsv")
		w, err := outfile.CreatePredictions[float32](path, 2)
		require.NoError(t, err)
		require.NoError(t, errors.Join(add(w), w.Commit()))
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		return data
	}
	whole := &sparse.Output[float32]{Rows: 3, Width: 3, Live: []int{0, 2}, Values: []float32{1, 0, 2, -1, 5, 5}}
	best := &sparse.Output[float32]{Rows: 3, Width: 3, Live: []int{0, 2}}
	best.Best = sparse.Best[float32]{Top: 2, Classes: []int32{2, 0, 1, 2}, Scores: []float32{2, 1, 5, 5}}
	want := write(func(w *outfile.Writer[float32]) error { return w.Write(whole) })
	require.Equal(t, 6, bytes.Count(want, []byte("\n")))
	require.Equal(t, want, write(func(w *outfile.Writer[float32]) error { return w.Write(best) }))

	w, err := outfile.CreatePredictions[float32](filepath.Join(t.TempDir(), "more.tsv"), 3)
	require.NoError(t, err)
	defer w.Discard()
	require.ErrorContains(t, w.Write(best), "does not hold the activations")
}

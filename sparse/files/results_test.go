package files_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

type (
	output = sparse.Output[float32]
	writer = files.Writer[float32]
)

func TestResultsAreTheSameInAnyBatches(t *testing.T) {
	whole := []*output{{Rows: 4, Width: 3, Live: []int{0, 2}, Values: []float32{0.1, 0, 7, -1, 2, 2}}}
	parts := []*output{
		{Rows: 1, Width: 3, Live: []int{0}, Values: []float32{0.1, 0, 7}},
		{First: 1, Width: 3},
		{First: 1, Rows: 3, Width: 3, Live: []int{2}, Values: []float32{-1, 2, 2}},
	}
	activations := func(path string) (*writer, error) { return files.CreateOutput[float32](path, 4, 3) }
	predictions := func(path string) (*writer, error) { return files.CreatePredictions[float32](path, 2) }
	for name, c := range map[string]struct {
		create func(string) (*writer, error)
		want   string
	}{
		"categories.tsv": {files.CreateCategories[float32], "1\n3\n"},
		"out.tsv":        {activations, "1\t1\t0.1\n1\t3\t7\n3\t1\t-1\n3\t2\t2\n3\t3\t2\n"},
		"out.mtx":        {activations, banner + "4 3 5\n1 1 0.1\n1 3 7\n3 1 -1\n3 2 2\n3 3 2\n"},
		"out.npy":        {activations, ""},
		"out.tsv.gz":     {activations, ""},
		"out.mtx.zst":    {activations, ""},
		"best.csv":       {predictions, "1,2,7\n1,0,0.1\n2,0,0\n2,1,0\n3,1,2\n3,2,2\n4,0,0\n4,1,0\n"},
	} {
		path := filepath.Join(t.TempDir(), name)
		write := func(outputs []*output) string {
			w, err := c.create(path)
			require.NoError(t, err)
			defer w.Discard()
			for _, out := range outputs {
				require.NoError(t, w.Write(out))
			}
			require.NoError(t, w.Commit())
			return string(contentsOf(t, path))
		}
		require.Equal(t, cmp.Or(c.want, write(whole)), write(parts), name)
		if strings.HasPrefix(name, "out") {
			got, err := readDense[float32](t, path, 3, files.Options{Rows: 4, Format: files.Triplets})
			require.NoError(t, err)
			require.Equal(t, [][]float32{{0.1, 0, 7}, {0, 0, 0}, {-1, 2, 2}, {0, 0, 0}}, got, name)
		}
	}
}

func TestPredictionsAreAStableSort(t *testing.T) {
	path := filepath.Join(t.TempDir(), "best.tsv")
	check(t, func(r *rapid.T) {
		scores := rapid.SliceOfN(rapid.SampledFrom([]float32{-2, -1, 0, 1, 2, 3, 4, 5}), 1, 40).Draw(r, "scores")
		top := rapid.IntRange(1, 8).Draw(r, "top")
		w, err := files.CreatePredictions[float32](path, top)
		require.NoError(r, err)
		require.NoError(r, w.Write(&output{Rows: 1, Width: len(scores), Live: []int{0}, Values: scores}))
		require.NoError(r, w.Commit())

		var classes []int
		for class := range scores {
			classes = append(classes, class)
		}
		slices.SortStableFunc(classes, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
		want := ""
		for _, class := range classes[:min(top, len(classes))] {
			want += fmt.Sprintf("1\t%d\t%v\n", class, scores[class])
		}
		require.Equal(r, want, string(contentsOf(t, path)))
	})
}

func TestIncompleteResultsLeaveTheFileUntouched(t *testing.T) {
	path := put(t, "out.tsv", "old")
	for want, out := range map[string]*output{
		"got 1 of its 2 rows":             {Rows: 1, Width: 1},
		"got row 1, where row 0 comes":    {First: 1, Rows: 1, Width: 1},
		"rows are 2 wide":                 {Rows: 2, Width: 2},
		"does not hold the activations o": {Rows: 2, Width: 1, Live: []int{1}},
	} {
		w, err := files.CreateOutput[float32](path, 2, 1)
		require.NoError(t, err)
		_ = w.Write(out) // Commit must fail even if this is ignored
		require.ErrorContains(t, w.Commit(), want)
		require.ErrorIs(t, w.Write(out), os.ErrClosed)
		require.Equal(t, "old", string(contentsOf(t, path)))
	}

	_, err := files.CreateOutput[float32](path+".xlsx", 1, 1)
	require.ErrorIs(t, err, files.ErrExtension)
	_, err = files.CreatePredictions[float32](path+".npy", 1)
	require.ErrorIs(t, err, files.ErrExtension)

	full, err := files.CreateCategories[float32]("/dev/full")
	require.NoError(t, err)
	require.NoError(t, full.Write(&output{Rows: 1, Live: []int{0}}))
	require.ErrorContains(t, full.Commit(), "no space left")
}

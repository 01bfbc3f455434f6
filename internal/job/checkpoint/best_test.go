package checkpoint

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/sparse"
)

func TestBestClassesStandInForActivations(t *testing.T) {
	best := sparse.Best[float32]{Top: 2, Classes: []int32{7, 499_999, 3, 1}, Scores: []float32{2, 1, 0.5, -1}}
	stored := output{Rows: 9, Width: 500_000, Live: []int{0, 2}, Best: best}
	folder := t.TempDir()
	resume := func(needs Needs) (replayed []output, err error) {
		log, err := Open[float32](folder)
		require.NoError(t, err)
		defer log.Close()
		_, err = log.Resume(identity, needs, func(out *output) error {
			replayed = append(replayed, output{Rows: out.Rows, Width: out.Width, Live: slices.Clone(out.Live), Best: out.Best})
			return nil
		})
		if err == nil && log.Rows() == 0 {
			require.NoError(t, log.Append(&stored))
		}
		return replayed, err
	}
	_, err := resume(Needs{Top: 2})
	require.NoError(t, err)
	info, err := os.Stat(filepath.Join(folder, FileName))
	require.NoError(t, err)
	require.EqualValues(t, len(identity.header())+leastRecord+2*8+4*8, info.Size())

	_, err = resume(Needs{Top: 3})
	require.ErrorContains(t, err, "only the best 2 of each row's classes, and this run needs 3")
	_, err = resume(Needs{Values: true})
	require.ErrorContains(t, err, "only each row's best classes")
	for top := range 3 {
		replayed, err := resume(Needs{Top: top})
		require.NoError(t, err)
		require.Equal(t, []output{stored}, replayed)
	}
}

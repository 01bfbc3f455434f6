package checkpoint

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// resumed returns how many of the outputs a folder gives back, all of which must be right.
func resumed(t *testing.T, folder string) (held int) {
	t.Helper()
	log, err := Open[float32](folder)
	require.NoError(t, err)
	defer log.file.Close() // Close would wait for the disk, hundreds of times
	_, err = log.Resume(identity, Needs{Values: true}, func(got *output) error {
		want := outputs[held]
		require.True(t, got.First == want.First && slices.Equal(want.Live, got.Live) && slices.Equal(want.Values, got.Values), "replayed %v", got)
		held++
		return nil
	})
	require.NoError(t, err)
	return held
}

func TestActivationsInParts(t *testing.T) {
	folder := t.TempDir()
	writePart := func(id Identity, outs ...output) string {
		part := NewPart[float32](folder, id)
		for _, out := range outs {
			require.NoError(t, part.Append(&out))
		}
		require.NoError(t, part.Close())
		return part.writer.file.Name()
	}
	// Neither a run with other batches nor one of another network may be taken for this one.
	writePart(identity, output{Rows: 1, Width: 2, Live: []int{0}, Values: []float32{1, 0}})
	writePart(Identity{Network: "m"}, output{First: 4, Rows: 5, Width: 2, Live: []int{8}, Values: []float32{7, 7}})
	parts := map[string]int{writePart(identity, outputs[:2]...): 0, writePart(identity, outputs[2]): 2}

	bare := slices.Clone(outputs)
	for i := range bare {
		bare[i].Values = nil
	}
	_, log, err := complete(t, nil, identity, false, bare)
	require.NoError(t, err)
	holds := func(want int) {
		t.Helper()
		require.NoError(t, os.WriteFile(filepath.Join(folder, FileName), log, 0o644))
		require.Equal(t, want, resumed(t, folder))
	}
	holds(len(outputs))
	for path, before := range parts {
		whole, err := os.ReadFile(path)
		require.NoError(t, err)
		for i := range whole {
			damaged := slices.Clone(whole)
			damaged[i] ^= 1 << (i % 8)
			for _, stored := range [][]byte{damaged, whole[:i]} {
				require.NoError(t, os.WriteFile(path, stored, 0o644))
				holds(before)
			}
		}
		require.NoError(t, os.Remove(path))
		holds(before)
		require.NoError(t, os.WriteFile(path, whole, 0o644))
		require.Equal(t, before, resumed(t, folder), "the log ends where a part was lacking")
	}
}

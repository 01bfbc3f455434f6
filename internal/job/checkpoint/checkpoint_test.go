package checkpoint

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/sparse"
)

type output = sparse.Output[float32]

var (
	identity = Identity{Network: "n", Inputs: "i", Rows: 9, Precision: 32, Kernels: "exact"}
	outputs  = []output{
		{First: 0, Rows: 3, Width: 2, Live: []int{0, 2}, Values: []float32{1, 0, 0.5, -2}},
		{First: 3, Rows: 1, Width: 2},
		{First: 4, Rows: 5, Width: 2, Live: []int{8}, Values: []float32{0, 32}},
	}
)

// complete resumes from a file, appends the outputs that it lacks, and returns
// how many it held and the file as it then is.
func complete(t *testing.T, stored []byte, id Identity, values bool, all []output) (held int, after []byte, err error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), FileName)
	require.NoError(t, os.WriteFile(path, stored, 0o644))
	log, err := Open[float32](filepath.Dir(path))
	require.NoError(t, err)
	_, refusal := log.Resume(id, Needs{Values: values}, func(got *output) error {
		want := all[held]
		assert.Equal(t, [3]int{want.First, want.Rows, want.Width}, [3]int{got.First, got.Rows, got.Width})
		assert.True(t, slices.Equal(want.Live, got.Live) && slices.Equal(want.Values, got.Values), "replayed %v", got)
		held++
		return nil
	})
	if refusal == nil {
		for _, out := range all[held:] {
			require.NoError(t, log.Append(&out))
		}
		assert.Equal(t, id.Rows, log.Rows())
	}
	require.NoError(t, log.file.Close()) // Close would wait for the disk, hundreds of times
	after, err = os.ReadFile(path)
	require.NoError(t, err)
	return held, after, refusal
}

// A checkpoint that one release wrote must be read by every later one.
func golden(t *testing.T) []byte {
	t.Helper()
	whole, err := os.ReadFile("testdata/format1.checkpoint")
	require.NoError(t, err)
	return whole
}

// recordsBefore returns how many of the golden file's records end within n bytes.
func recordsBefore(n int) int {
	ends := []int{76, 76 + 44, 76 + 44 + 60}
	i, _ := slices.BinarySearch(ends, n-len(identity.header())+1)
	return i
}

func TestEveryPrefixResumes(t *testing.T) {
	whole := golden(t)
	for n := range len(whole) + 1 {
		if header := len(identity.header()); n < header && n%16 != 0 {
			continue // each of these waits for the disk
		}
		held, after, err := complete(t, whole[:n], identity, true, outputs)
		require.NoError(t, err, "cut at byte %d", n)
		require.Equal(t, recordsBefore(n), held, "cut at byte %d", n)
		require.Equal(t, whole, after, "cut at byte %d", n)
	}
}

func TestDamageIsNeverReplayed(t *testing.T) {
	whole := golden(t)
	for i := range whole {
		damaged := slices.Clone(whole)
		damaged[i] ^= 1 << (i % 8)
		held, after, err := complete(t, damaged, identity, true, outputs)
		require.Equal(t, recordsBefore(i), held, "byte %d", i)
		if i < len(identity.header()) {
			require.ErrorContains(t, err, "can't resume", "byte %d", i)
			require.Equal(t, damaged, after)
		} else {
			require.NoError(t, err, "byte %d", i)
			require.Equal(t, whole, after)
		}
	}
}

func TestRefusals(t *testing.T) {
	whole := golden(t)
	refused := func(stored []byte, id Identity, want string) {
		_, after, err := complete(t, stored, id, true, outputs)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, stored, after, "a refused checkpoint is left alone")
	}
	for want, change := range map[string]func(*Identity){
		"made with another network":          func(id *Identity) { id.Network = "m" },
		"made with other inputs;":            func(id *Identity) { id.Inputs = "j" },
		"other inputs (9 rows, not 10)":      func(id *Identity) { id.Rows, id.Inputs = 10, "j" },
		"made with --precision 32;":          func(id *Identity) { id.Precision, id.Inputs = 64, "j" },
		"made with --fold=false and exact k": func(id *Identity) { id.Fold, id.Kernels = true, "portable" },
	} {
		id := identity
		change(&id)
		refused(whole, id, want)
	}
	refused(bytes.Replace(whole, []byte("checkpoint 1"), []byte("checkpoint 2"), 1), identity, "in format 2")
	refused([]byte("notes\n"), identity, "not a Millrace checkpoint")

	_, categories, err := complete(t, nil, identity, false, []output{{Rows: 9, Width: 2, Live: []int{4}}})
	require.NoError(t, err)
	refused(categories, identity, "categories only")

	held, _, err := complete(t, whole, identity, false, outputs)
	require.NoError(t, err, "activations that are no longer wanted do no harm")
	assert.Len(t, outputs, held)
}

func TestOneJobAFolder(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "new", "folder")
	first, err := Open[float32](folder)
	require.NoError(t, err)
	_, err = Open[float32](folder)
	require.ErrorContains(t, err, "in use by another job")
	require.NoError(t, first.Close())

	second, err := Open[float32](folder)
	require.NoError(t, err)
	_, err = second.Resume(identity, Needs{Values: true}, nil)
	require.NoError(t, err)
	require.ErrorContains(t, second.Append(&outputs[1]), "can't follow")
	require.NoError(t, second.Close())
}

func TestDigest(t *testing.T) {
	digest := func(start []int64, index []int32, value ...float32) string {
		// Leading empty rows put the entries in the second run of rows.
		start = append(slices.Repeat(start[:1], digestRows), start...)
		d, err := Digest(t.Context(), &sparse.Batch[float32]{Width: 4, Start: start, Index: index, Value: value})
		require.NoError(t, err)
		return d
	}
	plain := digest([]int64{0, 2, 3}, []int32{0, 2, 3}, 1, 2, 3)
	assert.Equal(t, "fef07a2932107e14f6a7b652412245b23a546bbbac9d6020d3a78e92819e9f3e", plain, "stored checkpoints hold this digest")
	assert.Equal(t, plain, digest([]int64{0, 3, 4}, []int32{0, 1, 2, 3}, 1, 0, 2, 3), "a stored zero")
	assert.Equal(t, plain, digest([]int64{1, 3, 4}, []int32{3, 0, 2, 3}, 9, 1, 2, 3), "part of larger arrays")
	assert.NotEqual(t, plain, digest([]int64{0, 1, 3}, []int32{0, 2, 3}, 1, 2, 3), "another row")
	assert.NotEqual(t, plain, digest([]int64{0, 2, 3}, []int32{0, 1, 3}, 1, 2, 3), "another column")
	assert.NotEqual(t, plain, digest([]int64{0, 2, 3}, []int32{0, 2, 3}, 1, 2, 4), "another value")
	assert.NotEqual(t, plain, digest([]int64{0, 2, 3, 3}, []int32{0, 2, 3}, 1, 2, 3), "one more row")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Digest(ctx, &sparse.Batch[float32]{Width: 4, Start: []int64{0, 0}})
	assert.ErrorIs(t, err, context.Canceled)
}

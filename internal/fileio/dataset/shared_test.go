package dataset_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/fileio/dataset"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/npy"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

const sharedWidth = 100

// openShared has a peer open each of some paths, and returns what they get, or their one error.
func openShared[T sparse.Float](t *testing.T, options matrix.Options, paths ...string) ([]*dataset.Inputs[T], error) {
	t.Helper()
	inputs, errs := make([]*dataset.Inputs[T], len(paths)), make([]error, len(paths))
	require.NoError(t, collectives.Run(t.Context(), len(paths), func(ctx context.Context, g *collectives.Group) error {
		inputs[g.Rank()], errs[g.Rank()] = dataset.OpenShared[T](ctx, paths[g.Rank():][:1], sharedWidth, &options, dataset.Peers{
			Rank: g.Rank(), Size: g.Size(),
			AllGather: func(ctx context.Context, mine []byte) ([][]byte, error) {
				return collectives.AllGatherV(ctx, g.Key("inputs"), mine)
			},
		})
		return nil
	}))
	for rank, err := range errs {
		require.Equal(t, errs[0], err)
		if err == nil {
			t.Cleanup(func() { inputs[rank].Close() })
		}
	}
	return inputs, errs[0]
}

func writeRandomInputs(t *testing.T, path string, rows int) string {
	t.Helper()
	inputs, err := generate.Inputs[float32](max(rows, 1), sharedWidth, uint64(rows))
	require.NoError(t, err)
	batch, err := inputs.Slice(0, rows)
	require.NoError(t, err)
	require.NoError(t, files.WriteInputs(t.Context(), path, batch))
	return path
}

// rawArray returns an .npy of any header, with bytes that are mostly zero and make no infinity.
func rawArray(descr, order, shape string, size int) []byte {
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': %s, 'shape': (%s)}\n", descr, order, shape)
	file := append(binary.LittleEndian.AppendUint16([]byte(npy.Magic+"\x01\x00"), uint16(len(header))), header...)
	random := rand.New(rand.NewPCG(1, 2))
	for range size {
		file = append(file, byte(max(random.IntN(180)-120, 0)))
	}
	return file
}

func requireSharedRowsAreTheSame[T sparse.Float](t *testing.T, path string, options matrix.Options) {
	t.Helper()
	var wantWarnings, warnings []string
	options.Warn = func(message string) { wantWarnings = append(wantWarnings, message) }
	want, err := dataset.Open[T](t.Context(), []string{path}, sharedWidth, &options, "")
	require.NoError(t, err)
	defer want.Close()
	rows, _ := want.Dims()
	random := rand.New(rand.NewPCG(3, 4))
	options.Warn = func(message string) { warnings = append(warnings, message) }
	for _, peers := range []int{1, 3} {
		warnings = nil
		all, err := openShared[T](t, options, slices.Repeat([]string{path}, peers)...)
		require.NoError(t, err)
		require.Equal(t, wantWarnings, warnings)
		for _, in := range all {
			gotRows, _ := in.Dims()
			require.Equal(t, rows, gotRows)
			first := random.IntN(rows + 1)
			for _, span := range [][2]int{{0, rows}, {first, first + random.IntN(rows-first+1)}} {
				a, errWant := want.Slice(span[0], span[1])
				b, errGot := in.Slice(span[0], span[1])
				require.NoError(t, errors.Join(errWant, errGot, b.Validate()))
				require.Equal(t, a.Width, b.Width)
				for i := range span[1] - span[0] {
					wantIndex, wantValue := a.Row(i)
					index, value := b.Row(i)
					require.True(t, slices.Equal(wantIndex, index) && slices.Equal(wantValue, value), "row %d", span[0]+i)
				}
			}
			require.NoError(t, errors.Join(in.Close(), in.Close()))
		}
	}
}

func TestSharedRowsAreThoseOfOpenInputs(t *testing.T) {
	folder := t.TempDir()
	for name, path := range map[string]string{
		"packed":     writeRandomInputs(t, filepath.Join(folder, "part-1.safetensors"), 3000),
		"no rows":    writeRandomInputs(t, filepath.Join(folder, "part-2.safetensors"), 0),
		"one row":    writeRandomInputs(t, filepath.Join(folder, "part-3.safetensors"), 1),
		"shards":     folder,
		"npy":        writeRandomInputs(t, filepath.Join(t.TempDir(), "in.npy"), 3000),
		"images":     put(t, "in.npy", rawArray("|u1", "False", "700, 10, 10", 70000)),
		"big-endian": put(t, "in.npy", rawArray(">f8", "False", "90, 100", 72000)),
		"narrow":     put(t, "in.npy", rawArray("<f2", "False", "900, 33", 59400)),
		"vector":     put(t, "in.npy", rawArray("<i4", "False", "100,", 400)),
	} {
		t.Run(name, func(t *testing.T) {
			requireSharedRowsAreTheSame[float32](t, path, matrix.Options{Pad: true})
			requireSharedRowsAreTheSame[float64](t, path, matrix.Options{Pad: true, InputScale: 3})
		})
	}
}

func TestWhatIsNotShared(t *testing.T) {
	refused := func(want string, options matrix.Options, paths ...string) {
		t.Helper()
		_, err := openShared[float32](t, options, paths...)
		require.ErrorAs(t, err, new(*dataset.NotSharedError))
		require.ErrorContains(t, err, want)
	}
	packed := writeRandomInputs(t, filepath.Join(t.TempDir(), "in.safetensors"), 3000)
	dense := contentsOf(t, writeRandomInputs(t, filepath.Join(t.TempDir(), "in.npy"), 3000))
	damaged := contentsOf(t, packed)
	damaged[len(damaged)/2]++
	pipe := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	for path, want := range map[string]string{
		put(t, "in.tsv", "1\t1\t1\n"): "not an uncompressed .npy or packed file",
		pipe:                          "not an uncompressed",
		"-":                           "not an uncompressed",
		writeRandomInputs(t, filepath.Join(t.TempDir(), "in.npy.gz"), 5): "not an uncompressed",
		put(t, "in.npy", rawArray("<f4", "True", "2, 100", 800)):         "Fortran order",
		put(t, "in.npy", rawArray("<f4", "False", "2, 101", 808)):        "101 wide",
		put(t, "in.npy", dense[:len(dense)-1]):                           "not the size",
		put(t, "in.safetensors", damaged):                                "fails its checksum",
		put(t, "in.npy", binary.LittleEndian.AppendUint32(slices.Clone(dense[:len(dense)-4]), math.Float32bits(float32(math.NaN())))): "NaN",
	} {
		refused(want, matrix.Options{}, path, path, path)
	}
	refused("not an uncompressed", matrix.Options{Transpose: true}, packed, packed)
	refused("Options.Rows is 7", matrix.Options{Rows: 7}, packed, packed)
	refused("rank 1: absent", matrix.Options{}, packed, "absent")

	info, err := os.Stat(packed)
	require.NoError(t, err)
	twin := put(t, "in.safetensors", damaged)
	require.NoError(t, os.Chtimes(twin, info.ModTime(), info.ModTime()))
	refused("rank 2 sees other files", matrix.Options{}, packed, packed, twin)
}

func TestSharedInputsNoticeAChange(t *testing.T) {
	for _, name := range []string{"in.npy", "in.safetensors"} {
		path := writeRandomInputs(t, filepath.Join(t.TempDir(), name), 3000)
		all, err := openShared[float32](t, matrix.Options{}, path, path)
		require.NoError(t, err)
		info, err := os.Stat(path)
		require.NoError(t, err)
		changed := contentsOf(t, path)
		changed[len(changed)-5] ^= 1
		require.NoError(t, os.WriteFile(path, changed, 0o600))
		require.NoError(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
		_, err = all[0].Slice(2990, 3000)
		require.ErrorContains(t, err, "changed while it was in use")

		require.NoError(t, os.Truncate(path, 200))
		_, err = all[1].Slice(0, 1)
		require.ErrorContains(t, err, "changed while it was in use")
		require.ErrorContains(t, all[1].Close(), "changed while it was in use")
	}
}

func put[Data string | []byte](t *testing.T, name string, data Data) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(data), 0o600))
	return path
}

func contentsOf(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

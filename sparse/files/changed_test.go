package files_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

const changed = ": the file changed while it was in use"

// overwrite changes one bit in place, near the end.
func overwrite(t *testing.T, path string) {
	data := contentsOf(t, path)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer file.Close()
	at := len(data) - 4
	_, err = file.WriteAt([]byte{data[at] ^ 1}, int64(at))
	require.NoError(t, err)
}

// overwriteUnseen is overwrite, as within one tick of the file system's clock.
func overwriteUnseen(t *testing.T, path string) {
	before, err := os.Stat(path)
	require.NoError(t, err)
	overwrite(t, path)
	require.NoError(t, os.Chtimes(path, before.ModTime(), before.ModTime()))
}

func truncate(t *testing.T, path string) { require.NoError(t, os.Truncate(path, 0)) }
func protect(t *testing.T, path string)  { require.NoError(t, os.Chmod(path, 0o400)) }

func replace(t *testing.T, path string) {
	require.NoError(t, os.WriteFile(path+".new", []byte("1 1 1\n"), 0o600))
	require.NoError(t, os.Rename(path+".new", path))
}

type change func(t *testing.T, path string)

// openPacked returns inputs that span many pages, and their rows.
func openPacked[T sparse.Float](t *testing.T) (path string, _ *files.Inputs[T], want [][]T) {
	path = filepath.Join(t.TempDir(), "in.safetensors")
	made, err := generate.Inputs[T](500, 256, 1)
	require.NoError(t, err)
	require.NoError(t, files.WriteInputs(t.Context(), path, made))
	inputs, err := files.OpenInputs[T](path, 0, files.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { inputs.Close() })
	return path, inputs, dense(t, made)
}

func TestPackedInputsThatChangeGiveAnError(t *testing.T) {
	for name, harm := range map[string]change{"overwritten": overwrite, "truncated": truncate} {
		t.Run(name, func(t *testing.T) {
			path, inputs, want := openPacked[float32](t)
			earlier, err := inputs.Slice(0, len(want))
			require.NoError(t, err)
			harm(t, path)
			_, err = inputs.Slice(len(want)-1, len(want))
			require.EqualError(t, err, path+changed)
			require.EqualError(t, inputs.Close(), path+changed)
			assert.Equal(t, want, dense[float32](t, earlier), "rows that were already taken")
		})
	}
}

func TestAChangeThatLeavesTheTimeGivesNoWrongNumbers(t *testing.T) {
	path, inputs, want := openPacked[float32](t)
	overwriteUnseen(t, path)
	assert.Equal(t, want, dense[float32](t, inputs), "entries this few were copied at opening")

	path = packedNetwork(t)
	network, err := files.OpenNetwork(path, files.Options{})
	require.NoError(t, err)
	defer network.Close()
	overwriteUnseen(t, path)
	for _, err := range network.Layers(t.Context(), 1, 2) {
		require.ErrorContains(t, err, "fails its checksum")
	}
}

func TestPackedInputsOutliveTheirNameAndPermissions(t *testing.T) {
	path, inputs, want := openPacked[float64](t)
	protect(t, path)
	replace(t, path)
	assert.Equal(t, want, dense[float64](t, inputs))
	assert.NoError(t, inputs.Close())
}

func TestLayersAreAsTheyWereAtOpeningOrAnError(t *testing.T) {
	made, err := generate.Random(64, 3, 1)
	require.NoError(t, err)
	for format, file := range map[string]string{
		"net.safetensors": "", "torch.safetensors": "", "net.tar": "", "net.tar.gz": "", "net": "n64-l3.tsv",
	} {
		for name, act := range map[string]change{"overwritten": overwrite, "truncated": truncate, "replaced": replace, "protected": protect} {
			t.Run(format+"/"+name, func(t *testing.T) {
				path := filepath.Join(t.TempDir(), format)
				if format == "torch.safetensors" {
					path = put(t, format, contentsOf(t, "testdata/float32.safetensors"))
				} else {
					require.NoError(t, files.WriteNetwork(t.Context(), path, made))
				}
				want, err := readNetwork(t, path, files.Options{Guess: true})
				require.NoError(t, err)
				network, err := files.OpenNetwork(path, files.Options{Guess: true})
				require.NoError(t, err)
				fingerprint := network.Fingerprint()
				act(t, filepath.Join(path, file))

				// A folder's layers are not yet open, so one that is replaced is lost.
				harmless := name == "protected" || name == "replaced" && file == ""
				for l, err := range network.Layers(t.Context(), len(want)-1, len(want)) {
					if harmless {
						require.NoError(t, err)
						assert.Equal(t, want[len(want)-1], l)
						assert.Equal(t, fingerprint, network.Fingerprint())
					} else {
						require.ErrorContains(t, err, changed)
						assert.ErrorContains(t, err, filepath.Join(path, file))
					}
				}
				if mapped := filepath.Ext(format) == ".safetensors"; mapped && !harmless {
					assert.EqualError(t, network.Close(), path+changed)
				} else {
					assert.NoError(t, network.Close())
				}
			})
		}
	}
}

func TestTextThatChangesWhileItIsReadIsRefused(t *testing.T) {
	path := put(t, "in.tsv", "1 1 1\n2 2 2\n")
	// The warning that the width is a guess comes as the reading ends.
	_, err := files.OpenInputs[float32](path, 0, files.Options{Warn: func(string) { truncate(t, path) }})
	require.EqualError(t, err, path+changed)
}

package files_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/millrace-hpc/millrace/internal/testing/testenv"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

// interchange runs testdata/interchange.py, with a Python that has SciPy.
func interchange(t *testing.T, verb, folder string) {
	t.Helper()
	for _, python := range []string{"/usr/bin/python3", "python3"} {
		if exec.Command(python, "-c", "import scipy").Run() == nil {
			output, err := exec.Command(python, "testdata/interchange.py", verb, folder).CombinedOutput()
			require.NoError(t, err, "%s", output)
			return
		}
	}
	testenv.Missing(t, "Python with SciPy (Debian's python3-scipy)")
}

func TestReadsWhatNumPyAndSciPySave(t *testing.T) {
	matrices := map[string][][]float32{
		"general":   {{0, 1, 0, 2}, {0, 0, 0, 0}, {3, 0, 100, 0}},
		"pattern":   {{0, 1, 0, 1}, {0, 0, 0, 0}, {1, 0, 1, 0}},
		"symmetric": {{1, 2, 0}, {2, 0, 3}, {0, 3, 4}},
		"skew":      {{0, -2, 0}, {2, 0, -3}, {0, 3, 0}},
	}
	refusals := map[string]string{
		"complex.npy": `type "<c16"`,
		"nan.npy":     "element [0, 1] is NaN",
		"object.npy":  `type "|O"`,
		"record.npy":  "plain numbers",
		"two.npz":     "holds 2 files",
		"bsr.npz":     `format "bsr"`,
		"index.npz":   `array "indices": 2 is outside 0..1`,
		"short.npz":   "do not rise",
		"falling.npz": "do not rise",
		"offset.npz":  `array "indptr"`,
		"length.npz":  "it has 1 elements",
	}
	folder := t.TempDir()
	interchange(t, "save", folder)
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	require.Greater(t, len(entries), 60)

	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		got, err := readDense[float32](t, path, 0, files.Options{})
		kind, way, _ := strings.Cut(entry.Name(), "-")
		if kind == "refused" {
			assert.ErrorContains(t, err, refusals[way], entry.Name())
			continue
		}
		require.NoError(t, err)
		assert.Equal(t, matrices[kind], got, entry.Name())

		// As an [out, in] layer, its lists are the same rows.
		stack, err := readNetwork(t, path, files.Options{Transpose: true, Bias: new(0.0)})
		require.NoError(t, err)
		l := stack[0]
		for i, row := range dense(t, &sparse.Batch[float64]{Width: l.In, Start: l.Start, Index: l.Source, Value: l.Weight}) {
			assert.InDeltaSlice(t, matrices[kind][i], row, 0, entry.Name())
		}
	}
}

func TestNumPyAndSciPyReadWhatIsWritten(t *testing.T) {
	folder := t.TempDir()
	batch := sparse.BatchOf[float32](mat.NewDense(3, 4, []float64{0, 1, 0, 2, 0, 0, 0, 0, 3, 0, 100, 0}))
	for _, name := range []string{"out.npy", "out.mtx.gz", "out.safetensors"} {
		require.NoError(t, files.WriteInputs(t.Context(), filepath.Join(folder, name), batch))
	}
	interchange(t, "check", folder)
}

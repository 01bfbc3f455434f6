package files_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// put writes a file into a new folder, and returns its path.
func put[S string | []byte](t testing.TB, name string, contents S) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(contents), 0o600))
	return path
}

// putFolder writes files into a new folder, and returns its path.
func putFolder(t testing.TB, contents map[string]string) string {
	t.Helper()
	folder := t.TempDir()
	for name, text := range contents {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	return folder
}

func contentsOf(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func readNetwork(t testing.TB, path string, options files.Options) (sparse.Stack, error) {
	network, err := files.OpenNetwork(path, options)
	if err != nil {
		return nil, err
	}
	defer network.Close()
	var stack sparse.Stack
	for l, err := range network.Layers(t.Context(), 0, network.Len()) {
		if err != nil {
			return nil, err
		}
		stack = append(stack, l)
	}
	return stack, nil
}

// readDense returns the rows of a small file of inputs.
func readDense[T sparse.Float](t testing.TB, path string, width int, options files.Options) ([][]T, error) {
	t.Helper()
	inputs, err := files.OpenInputs[T](path, width, options)
	if err != nil {
		return nil, err
	}
	defer inputs.Close()
	return dense(t, inputs), nil
}

func dense[T sparse.Float](t testing.TB, inputs sparse.Inputs[T]) [][]T {
	t.Helper()
	rows, width := inputs.Dims()
	all := make([][]T, rows)
	for i := range all {
		b, err := inputs.Slice(i, i+1)
		require.NoError(t, err)
		require.NoError(t, b.Validate())
		require.Equal(t, width, b.Width)
		all[i] = make([]T, width)
		index, value := b.Row(0)
		for k, at := range index {
			all[i][at] = value[k]
		}
	}
	return all
}

// warnings returns options that add each warning to a list.
func warnings(list *[]string) files.Options {
	return files.Options{Warn: func(message string) { *list = append(*list, message) }}
}

package files_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

var small = mat.NewDense(2, 2, []float64{1, 0.25, 0, -2})

func packedNetwork(t testing.TB) string {
	path, l := filepath.Join(t.TempDir(), "net.safetensors"), sparse.LayerOf(small)
	l.Bias, l.Cap = []float64{-0.5}, 32
	require.NoError(t, files.WriteNetwork(t.Context(), path, sparse.Stack{l, sparse.LayerOf(small.T())}))
	return path
}

func packedInputs(t testing.TB) string {
	path := filepath.Join(t.TempDir(), "in.safetensors")
	require.NoError(t, files.WriteInputs(t.Context(), path, sparse.BatchOf[float32](small)))
	return path
}

func TestDamagedPackedFilesAreNeverMisread(t *testing.T) {
	neverMisread(t, packedNetwork(t), func(path string) (sparse.Stack, error) { return readNetwork(t, path, files.Options{}) })
	neverMisread(t, packedInputs(t), func(path string) ([][]float64, error) { return readDense[float64](t, path, 2, files.Options{}) })
}

// neverMisread flips a bit of each byte in turn, and cuts the file short.
func neverMisread[R any](t *testing.T, path string, read func(string) (R, error)) {
	want, err := read(path)
	require.NoError(t, err)
	intact := contentsOf(t, path)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer file.Close()
	set := func(at int, b byte) {
		_, err := file.WriteAt([]byte{b}, int64(at))
		require.NoError(t, err)
	}
	for at, b := range intact {
		if b == ' ' && at%64 != 0 {
			continue // one byte of padding is like another
		}
		set(at, b^1<<(at%8))
		if got, err := read(path); err == nil {
			require.Equal(t, want, got, "byte %d", at) // padding, or the case of a JSON key
		} else {
			require.ErrorContains(t, err, path)
		}
		set(at, b)
	}
	for _, size := range []int{len(intact) - 1, len(intact) / 2, 9, 8, 1, 0} {
		require.NoError(t, file.Truncate(int64(size)))
		_, err := read(path)
		require.ErrorContains(t, err, path, "cut to %d bytes", size)
	}
}

func TestOtherPackedFilesAreRefusedByName(t *testing.T) {
	later := bytes.Replace(contentsOf(t, packedNetwork(t)), []byte(`"millrace.format":"1"`), []byte(`"millrace.format":"4"`), 1)
	_, err := files.OpenNetwork(put(t, "later.safetensors", later), files.Options{})
	require.ErrorContains(t, err, "later.safetensors: the file has packed format version 4")

	_, err = files.OpenNetwork(packedInputs(t), files.Options{})
	require.ErrorContains(t, err, "holds packed inputs")
	_, err = files.OpenInputs[float32](packedNetwork(t), 2, files.Options{})
	require.ErrorContains(t, err, "holds a packed network")
	_, err = files.OpenInputs[float32](packedInputs(t), 1, files.Options{})
	require.ErrorContains(t, err, "the inputs are 2 wide, but the network takes 1")
}

func TestARangeOfPackedLayersTouchesNoOthers(t *testing.T) {
	damaged := contentsOf(t, packedNetwork(t))
	damaged[len(damaged)-1] ^= 1
	network, err := files.OpenNetwork(put(t, "net.safetensors", damaged), files.Options{})
	require.NoError(t, err)
	defer network.Close()
	for _, err := range network.Layers(t.Context(), 0, 1) {
		require.NoError(t, err)
	}
	for _, err := range network.Layers(t.Context(), 1, 2) {
		require.ErrorContains(t, err, `tensor "layers.1.source" fails its checksum`)
	}
}

// The fixtures were written when version 1 was, and must read the same for good.
func TestPackedVersion1(t *testing.T) {
	want, err := readNetwork(t, "testdata/float32.safetensors", files.Options{Activation: files.ReLU})
	require.NoError(t, err)
	got, err := readNetwork(t, "testdata/packed1-network.safetensors", files.Options{})
	require.NoError(t, err)
	want[3].Bias = []float64{}
	require.Equal(t, want, got)

	wantRows, err := readDense[float32](t, "testdata/inputs.npy", 0, files.Options{})
	require.NoError(t, err)
	gotRows, err := readDense[float32](t, "testdata/packed1-inputs.safetensors", 0, files.Options{})
	require.NoError(t, err)
	require.Equal(t, wantRows, gotRows)
}

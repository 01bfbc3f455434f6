package files_test

import (
	"archive/zip"
	"bytes"
	"flag"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	"github.com/millrace-hpc/millrace/internal/fileio/npy"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

// check runs a property on the same cases each time, unless -rapid.seed says otherwise.
func check(t *testing.T, property func(*rapid.T)) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		require.NoError(t, flag.Set("rapid.seed", "1"))
	}
	rapid.Check(t, property)
}

func drawMatrix(t *rapid.T, rows, cols int, values *rapid.Generator[float64]) *mat.Dense {
	element := rapid.OneOf(rapid.Just(0.0), rapid.Just(1.0), values)
	return mat.NewDense(rows, cols, rapid.SliceOfN(element, rows*cols, rows*cols).Draw(t, "elements"))
}

var (
	doubles = rapid.Float64Range(-math.MaxFloat64, math.MaxFloat64)
	singles = rapid.Map(rapid.Float32Range(-math.MaxFloat32, math.MaxFloat32), func(x float32) float64 { return float64(x) })
	sides   = rapid.IntRange(1, 12)
)

func TestInputsRoundTrip(t *testing.T) {
	t.Run("float32", func(t *testing.T) { inputsRoundTrip[float32](t, singles) })
	t.Run("float64", func(t *testing.T) { inputsRoundTrip[float64](t, doubles) })
}

func inputsRoundTrip[T sparse.Float](t *testing.T, values *rapid.Generator[float64]) {
	folder := t.TempDir()
	names := rapid.SampledFrom([]string{"a.tsv", "a.csv.gz", "a.mtx", "a.mtx.zst", "a.npy", "a.npy.gz", "a.safetensors"})
	check(t, func(r *rapid.T) {
		rows, width := sides.Draw(r, "rows"), sides.Draw(r, "width")
		want := sparse.BatchOf[T](drawMatrix(r, rows, width, values))
		first, second := filepath.Join(folder, names.Draw(r, "first")), filepath.Join(folder, names.Draw(r, "second"))
		require.NoError(r, files.WriteInputs(t.Context(), first, want))
		require.NoError(r, files.ConvertInputs(t.Context(), second, first, files.Options{Rows: rows, Neurons: width}))
		got, err := readDense[T](t, second, width, files.Options{Rows: rows})
		require.NoError(r, err)
		require.Equal(r, dense(t, want), got)
	})
}

func TestSciPyArchivesRoundTrip(t *testing.T) {
	check(t, func(r *rapid.T) {
		rows, width := sides.Draw(r, "rows"), sides.Draw(r, "width")
		m := drawMatrix(r, rows, width, doubles)
		format, lists := "csr", sparse.BatchOf[float64](m)
		if rapid.Bool().Draw(r, "csc") {
			format, lists = "csc", sparse.BatchOf[float64](m.T())
		}
		got, err := readDense[float64](t, put(t, "a.npz", npz(format, rows, width, lists)), 0, files.Options{})
		require.NoError(r, err)
		require.Equal(r, dense(t, sparse.BatchOf[float64](m)), got)
	})
}

// npz returns what scipy.sparse.save_npz would, uncompressed.
func npz(format string, rows, cols int, lists *sparse.Batch[float64]) []byte {
	var file bytes.Buffer
	z := zip.NewWriter(&file)
	add := func(name, descr string, length int, data []byte) {
		w, _ := z.CreateHeader(&zip.FileHeader{Name: name + ".npy"})
		header := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%d,), }\n", descr, length)
		_, _ = w.Write(slices.Concat([]byte(npy.Magic), []byte{1, 0, byte(len(header)), 0}, []byte(header), data))
	}
	add("format", "|S3", 1, []byte(format))
	add("shape", "<i8", 2, raw.Bytes([]int64{int64(rows), int64(cols)}))
	add("indptr", "<i8", len(lists.Start), raw.Bytes(lists.Start))
	add("indices", "<i4", len(lists.Index), raw.Bytes(lists.Index))
	add("data", "<f8", len(lists.Value), raw.Bytes(lists.Value))
	z.Close()
	return file.Bytes()
}

func TestNetworksRoundTrip(t *testing.T) {
	folder := t.TempDir()
	check(t, func(r *rapid.T) {
		var want sparse.Stack
		in := sides.Draw(r, "width")
		for range rapid.IntRange(1, 3).Draw(r, "layers") {
			out := sides.Draw(r, "out")
			l := sparse.LayerOf(drawMatrix(r, in, out, rapid.SampledFrom([]*rapid.Generator[float64]{singles, doubles}).Draw(r, "precision")))
			biases := rapid.SampledFrom([]int{1, out}).Draw(r, "biases")
			l.Bias = rapid.SliceOfN(doubles, biases, biases).Draw(r, "bias")
			l.Cap, l.Linear = rapid.SampledFrom([]float64{0, 0.1, 32}).Draw(r, "cap"), rapid.Bool().Draw(r, "linear")
			l.Source, l.Weight = append([]int32{}, l.Source...), append([]float64{}, l.Weight...) // empty, not nil
			want, in = append(want, l), out
		}
		path := filepath.Join(folder, rapid.SampledFrom([]string{"net", "net.tar", "net.tgz", "net.tar.zst", "net.safetensors"}).Draw(r, "name"))
		require.NoError(r, files.WriteNetwork(t.Context(), path, want))
		got, err := readNetwork(t, path, files.Options{})
		require.NoError(r, err)
		require.Equal(r, want, got)
	})
}

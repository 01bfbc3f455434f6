package files_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/npy"
	"github.com/millrace-hpc/millrace/internal/fileio/numpy"
	"github.com/millrace-hpc/millrace/internal/fileio/packed"
	"github.com/millrace-hpc/millrace/internal/fileio/safetensors"
	"github.com/millrace-hpc/millrace/internal/fileio/text"
	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
	"github.com/millrace-hpc/millrace/sparse/files/internal/torch"
)

// validOrRefused requires that whatever a reader accepts is a valid batch.
func validOrRefused(t *testing.T, read func(*matrix.Request[float32]) error) {
	const side = 1000
	var entries matrix.Collector[float32]
	rows, cols := side, side
	req := &matrix.Request[float32]{
		Rows: matrix.Bound{Size: side}, Cols: matrix.Bound{Size: side}, Hints: matrix.Hints{Base: 1, Labelled: true}, Add: entries.Add, Warn: func(error) {},
		Shape: func(r, c int) error {
			if rows, cols = r, c; rows > side || cols > side {
				return errors.New("too large to try")
			}
			return nil
		},
	}
	if read(req) != nil {
		return
	}
	entries.Shift = req.Shift
	require.True(t, entries.Lists <= rows && entries.Width-req.Shift <= cols)
	if b, err := entries.Compress(0, rows); err == nil {
		b.Width = max(cols, 1)
		require.NoError(t, b.Validate())
	}
}

func FuzzTriplets(f *testing.F) {
	for _, seed := range []string{clean, "\ufeffTitle\nvalue;col;row\r\n.5;1.0;2e0", "\xff\xfe1\x00 \x002\x00 \x003\x00", "1,1,1\n1,1,1\r"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(fuzzText)
}

func FuzzMatrixMarket(f *testing.F) {
	for _, seed := range []string{
		"coordinate real general\n2 3 3\n" + clean,
		"coordinate pattern symmetric\n% c\n2 2 2\n1 1\n2 1\n",
		"array integer skew-symmetric\n3 3\n1\n2\n3\n",
		"array real general\n1 2\n0\n1e3\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, rest []byte) { fuzzText(t, append([]byte("%%MatrixMarket matrix "), rest...)) })
}

func fuzzText(t *testing.T, file []byte) {
	validOrRefused(t, func(req *matrix.Request[float32]) error { return text.Read(t.Context(), bytes.NewReader(file), req) })
	validOrRefused(t, func(req *matrix.Request[float32]) error {
		return text.ReadRows(t.Context(), bytes.NewReader(file), req)
	})
}

func FuzzNPY(f *testing.F) {
	f.Add(contentsOf(f, "testdata/inputs.npy"))
	f.Add(npy.Header[float32](0, 3))
	f.Add([]byte(npy.Magic + "\x02\x00\x2f\x00\x00\x00'descr':'>f2','fortran_order':True,'shape':(1,)\x00\x01"))
	f.Fuzz(func(t *testing.T, file []byte) {
		validOrRefused(t, func(req *matrix.Request[float32]) error {
			return numpy.ReadDense(t.Context(), bytes.NewReader(file), req)
		})
	})
}

func FuzzNPZ(f *testing.F) {
	for _, format := range []string{"csr", "csc", "coo"} {
		f.Add(npz(format, 2, 2, sparse.BatchOf[float64](small)))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		validOrRefused(t, func(req *matrix.Request[float32]) error {
			return numpy.ReadArchive(t.Context(), bytes.NewReader(file), int64(len(file)), req)
		})
	})
}

// The header and the data are fuzzed apart, so that a longer header still parses.
func FuzzSafetensors(f *testing.F) {
	for _, path := range []string{"testdata/bfloat16.safetensors", packedNetwork(f), packedInputs(f)} {
		file := contentsOf(f, path)
		end := 8 + binary.LittleEndian.Uint64(file)
		f.Add(bytes.TrimSpace(file[8:end]), file[end:])
	}
	f.Fuzz(func(t *testing.T, header, data []byte) {
		file, err := safetensors.Parse(slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header, data))
		if err != nil {
			return
		}
		requireValid := func(l *sparse.Layer, err error) {
			if err == nil {
				require.NoError(t, l.Validate())
			}
		}
		if model, err := torch.Find(file.Tensors, nil, len(data)%8 == 0); err == nil {
			for i := range model.Len() {
				requireValid(model.Layer(i, func(memory.LayerSize) error { return nil }))
			}
		}
		if network, err := packed.OpenNetwork(file); err == nil {
			for i := range network.Len() {
				requireValid(network.Layer(i, func(memory.LayerSize) error { return nil }))
			}
		}
		if inputs, err := packed.OpenInputs[float64](file, bytes.NewReader(data), int64(len(data)), true); err == nil {
			dense(t, inputs)
		}
	})
}

func FuzzNetworkJSON(f *testing.F) {
	f.Add(`{"format":1,"layers":[{"in":2,"out":2,"edges":1,"bias":[1,-2],"cap":3,"activation":"none"}]}`)
	f.Add(`{"format":1,"layers":[{"in":3,"out":2,"bias":0,"cap":null}]}`)
	f.Fuzz(func(t *testing.T, manifest string) {
		path := putFolder(t, map[string]string{"network.json": manifest, "layer1.tsv": "1 1 1\n"})
		if stack, err := readNetwork(t, path, files.Options{}); err == nil {
			require.NoError(t, stack[0].Validate())
		}
	})
}

func TestHugeClaimsCostNothing(t *testing.T) {
	const billion = 1_000_000_000
	for name, file := range map[string][]byte{
		"dense.npy":          npy.Header[float32](2*billion, 1000),
		"hollow.npy":         npy.Header[float32](2*billion, 0),
		"overflow.npy":       npy.Header[float32](1<<62, 1<<62),
		"header.npy":         []byte(npy.Magic + "\x02\x00\xff\xff\xff\xff"),
		"rows.npz":           npz("csc", 2*billion, 2, sparse.BatchOf[float64](small)),
		"rows.mtx":           []byte(banner + "2000000000 1000 0\n"),
		"entries.mtx":        []byte(banner + "16000000 1000 16000000000\n1 1 1\n"),
		"array.mtx":          []byte("%%MatrixMarket matrix array real general\n16000000 1000\n1\n"),
		"images.idx":         idxOf(0x08, nil, 2*billion, 10, 100),
		"overflow.idx":       idxOf(0x0e, nil, 4*billion, 4*billion, 4*billion),
		"cube.npy":           npyOf("False", "1000000, 1000000, 1000", nil),
		"index.svm":          []byte("1 2000000000:1\n"),
		"row.tsv":            []byte("2000000000 1 1\n"),
		"repeats.tsv.gz":     bytes.Repeat(gzipped(t, bytes.Repeat([]byte("1 1 1\n"), 1<<16)), 1000),
		"header.safetensors": []byte("\xff\xff\xff\xff\x00\x00\x00\x00{"),
		"tensor.safetensors": []byte("\x4d\x00\x00\x00\x00\x00\x00\x00" + `{"weight":{"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]}}`),
	} {
		path := put(t, name, file)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := files.OpenInputs[float32](path, 1000, files.Options{})
		require.ErrorContains(t, err, name)
		_, err = readNetwork(t, path, files.Options{Bias: new(0.0)})
		require.ErrorContains(t, err, name)
		runtime.ReadMemStats(&after)
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(64<<20), name)
	}
}

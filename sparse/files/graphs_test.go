package files_test

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	operations "github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

// The graph looks up the place of the greater of x·W and adds x. The stack has W, and then the table.
const (
	graphManifest = `{"format":3,"layers":[{"in":2,"out":2,"bias":[0,1,0,0],"activation":"none","features":[{"name":"a"},{"name":"b","imputed":true}],"graph":[
{"kind":"product","src":0,"dst":1,"in":2,"out":2,"hi":9},
{"kind":"top-k","src":1,"dst":2,"in":2,"out":1,"groups":1},
{"kind":"reduce","formula":"largest","src":1,"dst":3,"in":2,"out":1,"groups":1},
{"kind":"lookup","src":3,"dst":1,"index":2,"in":1,"out":2,"groups":1,"rows":2},
{"kind":"map","formula":"add","src":0,"dst":1,"in":2,"out":2}]}]}`
	graphStack = "1 1 1\n2 2 1\n1 3 10\n2 4 100\n"
)

func graphFolder(t *testing.T, manifest string) string {
	return putFolder(t, map[string]string{"network.json": manifest, "layer1.tsv": graphStack})
}

func TestGraphsAreStoredAsTheManualSays(t *testing.T) {
	rows := &sparse.Batch[float64]{Width: 2, Start: []int64{0, 1, 2}, Index: []int32{0, 1}, Value: []float64{3, 20}}
	original, err := files.OpenNetwork(graphFolder(t, graphManifest), files.Options{})
	require.NoError(t, err)
	defer original.Close()
	digests := map[uint64]bool{}
	for _, name := range []string{"net", "net.tar", "net.safetensors"} {
		path := t.TempDir() + "/" + name
		require.NoError(t, files.WriteNetwork(t.Context(), path, original))
		network, err := files.OpenNetwork(path, files.Options{})
		require.NoError(t, err)
		require.Equal(t, []files.Feature{{Name: "a"}, {Name: "b", Imputed: true}}, network.Features())
		out, err := sparse.Reference(t.Context(), network, rows)
		require.NoError(t, err)
		require.Equal(t, []float64{33, 0, 0, 920}, out.Values)
		for l := range network.Layers(t.Context(), 0, 1) {
			lowered, err := l.Lower()
			require.NoError(t, err)
			digests[operations.Digest(lowered)] = true
		}
		require.NoError(t, network.Close())
	}
	// Checkpoints store what comes of this.
	require.Equal(t, map[uint64]bool{0x677a65b087be6a6f: true}, digests)
}

func TestDamagedGraphsAreRefused(t *testing.T) {
	for _, c := range [][3]string{
		{`"format":3`, `"format":2`, "needs format 3"},
		{`"top-k"`, `"sort"`, "is unknown"},
		{`"largest"`, `"gelu"`, "do not suit a reduce"},
		{`"hi":9`, `"high":9`, "unknown field"},
		{`"hi":9`, `"lo":1,"hi":0`, "do not suit a product"},
		{`"index":2`, `"index":4`, "another number of neurons"},
		{`"src":0,"dst":1`, `"src":0,"dst":0`, "cannot work in place"},
		{`"dst":2`, `"dst":32`, "limit of 32 buffers"},
		{`"out":1,"groups":1`, `"out":1,"groups":2`, "cannot be cut into 2 groups"},
		{`"rows":2`, `"rows":1`, "have 4 biases"},
		{`[0,1,0,0]`, `[0,1,0,1]`, "do not suit a lookup"},
		{`"in":2,"out":2,"bias"`, `"in":2,"out":3,"bias"`, "do not have its shape"},
		{`"none"`, `"relu"`, "no field of it but Softmax"},
		{`{"name":"a"},`, ``, "2 inputs have 1 features"},
		{`"graph":[`, `"graph":[` + strings.Repeat("{},", 1<<20), "limit of 65536 operations"},
	} {
		_, err := readNetwork(t, graphFolder(t, strings.Replace(graphManifest, c[0], c[1], 1)), files.Options{})
		assert.ErrorContains(t, err, c[2])
	}
}

func FuzzGraph(f *testing.F) {
	f.Add(graphManifest)
	f.Fuzz(func(t *testing.T, manifest string) {
		stack, err := readNetwork(t, graphFolder(t, manifest), files.Options{})
		if err != nil {
			return
		}
		if lowered, err := stack[0].Lower(); assert.NoError(t, err) && lowered.Widest() < 1000 && lowered.Residual == 0 {
			_, err := sparse.Reference(t.Context(), stack, &sparse.Batch[float64]{Width: stack[0].In, Start: []int64{0, 1}, Index: []int32{0}, Value: []float64{1}})
			require.NoError(t, err)
		}
	})
}

// sparseStateDict writes one layer as the recipe for .pt files does.
func sparseStateDict(t *testing.T, size, rows, columns []int64, values []float32) string {
	type tensor struct {
		Dtype   string `json:"dtype"`
		Shape   []int  `json:"shape"`
		Offsets []int  `json:"data_offsets"`
	}
	data := slices.Clone(raw.Bytes(values))
	header := map[string]tensor{"fc.weight.values": {"F32", []int{len(values)}, []int{0, len(data)}}}
	for name, indices := range map[string][]int64{"size": size, "crow_indices": rows, "col_indices": columns} {
		header["fc.weight."+name] = tensor{"I64", []int{len(indices)}, []int{len(data), len(data) + 8*len(indices)}}
		data = append(data, raw.Bytes(indices)...)
	}
	text, err := json.Marshal(header)
	require.NoError(t, err)
	return put(t, "model.safetensors", slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text, data))
}

func TestSparseTensorsOfAStateDict(t *testing.T) {
	size, rows, columns, values := []int64{2, 3}, []int64{0, 2, 3}, []int64{0, 2, 1}, []float32{5, 6, 7}
	for transpose, want := range map[bool]*sparse.Layer{
		false: {In: 3, Out: 2, Start: rows, Source: []int32{0, 2, 1}, Weight: []float64{5, 6, 7}, Linear: true},
		true:  {In: 2, Out: 3, Start: []int64{0, 1, 2, 3}, Source: []int32{0, 1, 0}, Weight: []float64{5, 7, 6}, Linear: true},
	} {
		stack, err := readNetwork(t, sparseStateDict(t, size, rows, columns, values), files.Options{Transpose: transpose})
		require.NoError(t, err)
		require.Equal(t, sparse.Stack{want}, stack)
	}
	for want, path := range map[string]string{
		"outside the limit":  sparseStateDict(t, []int64{2, 1 << 40}, rows, columns, values),
		"does not fit 2":     sparseStateDict(t, size, []int64{0, 2, 4}, columns, values),
		"damaged at entry 0": sparseStateDict(t, size, []int64{0, 9, 3}, columns, values),
		"damaged at entry 1": sparseStateDict(t, size, rows, []int64{0, 3, 1}, values),
		"damaged at entry 2": sparseStateDict(t, size, rows, columns, []float32{5, 6, float32(math.NaN())}),
	} {
		_, err := readNetwork(t, path, files.Options{})
		assert.ErrorContains(t, err, want)
	}
}

func FuzzSparseTensor(f *testing.F) {
	f.Add([]byte{2, 3}, []byte{0, 2, 3}, []byte{0, 2, 1})
	f.Fuzz(func(t *testing.T, size, rows, columns []byte) {
		signed := func(small []byte) (all []int64) {
			for _, b := range small {
				all = append(all, int64(int8(b)))
			}
			return all
		}
		path := sparseStateDict(t, signed(size), signed(rows), signed(columns), slices.Repeat([]float32{1}, len(columns)))
		if stack, err := readNetwork(t, path, files.Options{}); err == nil {
			require.NoError(t, stack[0].Validate())
			require.Equal(t, len(columns), stack[0].Edges())
		}
	})
}

func TestLeadingAxesOfAnArrayAreRows(t *testing.T) {
	inC := []float32{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}
	for order, stored := range map[string][]float32{"False": inC, "True": {1, 7, 3, 9, 5, 11, 2, 8, 4, 10, 6, 12}} {
		for width, wantRows := range map[int]int{2: 6, 6: 2} {
			inputs, err := files.OpenInputs[float32](put(t, "x.npy", npyOf(order, "2, 3, 2", stored)), width, files.Options{})
			require.NoError(t, err)
			rows, _ := inputs.Dims()
			require.Equal(t, wantRows, rows)
			b, err := inputs.Slice(0, rows)
			require.NoError(t, err)
			require.Equal(t, inC, b.Value)
			require.NoError(t, inputs.Close())
		}
	}
}

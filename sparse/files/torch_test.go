package files_test

import (
	"encoding/binary"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/testing/testenv"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

// requireOutputs runs the reference on files, and compares with a file.
func requireOutputs(t *testing.T, network, inputs, outputs string) {
	t.Helper()
	stack, err := readNetwork(t, network, files.Options{Activation: files.ReLU})
	require.NoError(t, err)
	rows, err := readDense[float64](t, inputs, stack[0].In, files.Options{})
	require.NoError(t, err)
	got, err := sparse.Reference(t.Context(), stack, sparse.BatchOf[float64](mat.NewDense(len(rows), stack[0].In, slices.Concat(rows...))))
	require.NoError(t, err)
	want, err := readDense[float64](t, outputs, 0, files.Options{})
	require.NoError(t, err)
	require.InDeltaSlice(t, slices.Concat(want...), got.Values, 1e-9)
}

func TestMatchesPyTorch(t *testing.T) {
	for _, dtype := range []string{"float16", "bfloat16", "float32", "float64"} {
		requireOutputs(t, "testdata/"+dtype+".safetensors", "testdata/inputs.npy", "testdata/"+dtype+".npy")
	}
}

func TestPrunedLeNet(t *testing.T) {
	requireOutputs(t, testenv.Data(t, "pruned/lenet-300-100.safetensors"), testenv.Data(t, "pruned/digits.npy"), testenv.Data(t, "pruned/logits.npy"))
}

func TestPicklesAreRefusedWithTheCure(t *testing.T) {
	for _, path := range []string{"testdata/model.pt", "testdata/legacy.pt"} {
		_, err := files.OpenNetwork(path, files.Options{})
		require.ErrorContains(t, err, "model_state_dict")
	}
}

type shapes = map[string][]int

// stateDict returns a safetensors file of tensors that are all ones.
func stateDict(t *testing.T, tensors shapes) string {
	header, data := map[string]any{}, []byte{}
	for name, shape := range tensors {
		begin, size := len(data), 1
		for _, side := range shape {
			size *= side
		}
		data = append(data, raw.Bytes(slices.Repeat([]float32{1}, size))...)
		header[name] = map[string]any{"dtype": "F32", "shape": shape, "data_offsets": []int{begin, len(data)}}
	}
	text, err := json.Marshal(header)
	require.NoError(t, err)
	return put(t, "model.safetensors", slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text, data))
}

func TestOrderOfLayers(t *testing.T) {
	for _, c := range []struct {
		tensors shapes
		options files.Options
		want    string
	}{
		{tensors: shapes{"weight": {2, 3}, "bias": {2}}, want: "weight"},
		{tensors: shapes{"fc10.weight": {2, 2}, "fc9.weight": {2, 2}, "fc100.weight": {2, 2}}, want: "fc9 fc10 fc100"},
		{tensors: shapes{"a.weight": {1, 2}, "b.weight": {3, 4}, "c.weight": {2, 3}}, want: "b c a"},
		{tensors: shapes{"stem.weight": {2, 5}, "mid.0.weight": {2, 2}, "mid.1.weight": {2, 2}, "head.weight": {1, 2}}, want: "stem mid.0 mid.1 head"},
		{tensors: shapes{"a.weight": {2, 2}, "b.weight": {2, 2}}, options: files.Options{Order: []string{"b", "a.weight"}}, want: "b a"},
		{tensors: shapes{"0.weight": {4, 3}, "0.bias": {3}, "1.weight": {3, 2}}, options: files.Options{Transpose: true}, want: "0 1"},
	} {
		path := stateDict(t, c.tensors)
		c.options.Activation = files.ReLU
		network, err := files.OpenNetwork(path, c.options)
		require.NoError(t, err)
		var names []string
		for _, line := range strings.Split(network.Assumed(), "\n")[1:] {
			if strings.HasPrefix(line, "  layer") {
				names = append(names, strings.Split(line, `"`)[1])
			}
		}
		require.Equal(t, c.want, strings.Join(names, " "))
		require.NoError(t, network.Close())

		stack, err := readNetwork(t, path, c.options)
		require.NoError(t, err)
		for _, l := range stack {
			require.NoError(t, l.Validate())
			require.Equal(t, l.In*l.Out, l.Edges())
		}
	}
}

func TestTensorsThatAreNoStackAreRefusedByName(t *testing.T) {
	for want, tensors := range map[string]shapes{
		`"conv.weight" of shape [2 1 3 3] is not a matrix`:       {"conv.weight": {2, 1, 3, 3}, "fc.weight": {2, 2}},
		`"norm.weight" of shape [2] is not a matrix`:             {"fc.weight": {2, 2}, "norm.weight": {2}, "norm.bias": {2}},
		`"bn.running_mean" of shape [2] belongs to a batch norm`: {"fc.weight": {2, 2}, "bn.running_mean": {2}},
		`"scale" of shape [] is not the weight or bias`:          {"fc.weight": {2, 2}, "scale": {}},
		"squash_mask()": {"fc.parametrizations.weight.original": {2, 2}},
		`"fc.weight_orig" of shape [2 2] has no _mask`:                            {"fc.weight_orig": {2, 2}},
		`"fc.weight_mask" of shape [2 2] has nothing beside`:                      {"fc.weight_mask": {2, 2}},
		`"fc.weight_mask" of shape [4] masks a tensor of shape`:                   {"fc.weight_orig": {2, 2}, "fc.weight_mask": {4}},
		`"b.bias" of shape [2] has no weight`:                                     {"a.weight": {2, 2}, "b.bias": {2}},
		`"fc.bias" of shape [3] does not fit the 2 outputs`:                       {"fc.weight": {2, 3}, "fc.bias": {3}},
		`layer "0" gives 3 neurons, but the next, "1", takes 4`:                   {"0.weight": {3, 2}, "1.weight": {1, 4}},
		`"a" (2 → 3), "b" (4 → 1) do not chain`:                                   {"a.weight": {3, 2}, "b.weight": {1, 4}},
		`"decoder" (2 → 3), "encoder" (3 → 2); list their names in Options.Order`: {"encoder.weight": {2, 3}, "decoder.weight": {3, 2}},
		"holds no tensors": {},
	} {
		_, err := files.OpenNetwork(stateDict(t, tensors), files.Options{})
		assert.ErrorContains(t, err, want)
	}

	path := stateDict(t, shapes{"a.weight": {2, 2}, "b.weight": {2, 2}})
	for order, want := range map[string]string{"a c": `names "c"`, "a a b": "twice"} {
		_, err := files.OpenNetwork(path, files.Options{Order: strings.Fields(order)})
		assert.ErrorContains(t, err, want)
	}
}

func TestOptionsOverrideActivations(t *testing.T) {
	path := stateDict(t, shapes{"0.weight": {2, 2}, "1.weight": {2, 2}, "2.weight": {2, 2}})
	for _, c := range []struct {
		options files.Options
		linear  []bool
	}{
		{files.Options{Guess: true}, []bool{false, false, true}},
		{files.Options{Layers: 2, Activation: files.ReLU}, []bool{false, false}},
		{files.Options{Layers: 2, Activation: files.ReLU, LastActivation: files.Linear}, []bool{false, true}},
		{files.Options{Activation: files.Linear, LastActivation: files.ReLU}, []bool{true, true, false}},
	} {
		stack, err := readNetwork(t, path, c.options)
		require.NoError(t, err)
		var linear []bool
		for _, l := range stack {
			linear = append(linear, l.Linear)
		}
		require.Equal(t, c.linear, linear)
	}
}

package files_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/testenv"
	"github.com/millrace-hpc/millrace/sparse/files"
)

func withNorm(tensors shapes, name string, width int) shapes {
	tensors[name+".running_mean"], tensors[name+".running_var"], tensors[name+".num_batches_tracked"] = []int{width}, []int{width}, []int{}
	return tensors
}

func linears(names ...string) shapes {
	tensors := shapes{}
	for _, name := range names {
		tensors[name+".weight"] = []int{2, 2}
	}
	return tensors
}

func TestWhereActivationsAndNormsAreTakenToBe(t *testing.T) {
	larger := linears("head.0", "head.2")
	larger["body.conv.weight"] = []int{2, 1, 3, 3}
	for _, c := range []struct {
		tensors     shapes
		order, want string
	}{
		{linears("0", "1", "3"), "", `"0" no activation; "1" ReLU; "3" no activation`},
		{linears("l.0", "l.1", "l.2"), "", `"l.0" ReLU; "l.1" ReLU; "l.2" no activation`},
		{withNorm(linears("0", "3"), "1", 2), "", `"0" batch norm "1", ReLU; "3" no activation`},
		{withNorm(linears("0", "3"), "2", 2), "", `"0" ReLU; "3" batch norm "2" before it, no activation`},
		{withNorm(linears("1", "3"), "0", 2), "", `"1" batch norm "0" before it, ReLU; "3" no activation`},
		{withNorm(linears("fc1", "fc2", "fc3"), "bn2", 2), "", `"fc1" ReLU; "fc2" batch norm "bn2", ReLU; "fc3" no activation`},
		{withNorm(linears("fc1", "fc2"), "norm", 2), "fc1 norm fc2", `"fc1" batch norm "norm", ReLU; "fc2" no activation`},
		{withNorm(linears("0", "3", "5"), "1", 2), "0 3", `"0" batch norm "1", ReLU; "3" no activation`},
		{withNorm(linears("0", "3", "5"), "1", 2), "3 5", `"3" ReLU; "5" no activation`},
		{withNorm(larger, "body.bn", 2), "head", `"head.0" ReLU; "head.2" no activation`},
	} {
		network, err := files.OpenNetwork(stateDict(t, c.tensors), files.Options{Order: strings.Fields(c.order), Guess: true})
		require.NoError(t, err, c.want)
		lines := strings.Split(network.Assumed(), "\n")
		require.Regexp(t, "guess.*Options.Guess.*ONNX", lines[len(lines)-1])
		var layers []string
		for _, line := range lines[1 : len(lines)-1] {
			words := strings.Fields(line) // layer 1 "0" 2 → 2 no bias ...
			layers = append(layers, strings.Join(append(words[2:3], words[8:]...), " "))
		}
		assert.Equal(t, c.want, strings.Join(layers, "; "))
		require.NoError(t, network.Close())
	}
	_, err := files.OpenNetwork(stateDict(t, withNorm(linears("fc1", "fc2"), "norm", 2)), files.Options{})
	require.ErrorContains(t, err, `where the batch norm "norm" belongs`)
}

func TestAStateDictIsNotGuessedAt(t *testing.T) {
	const unnamed, unplaced = "name them, as in Options.Activation", "which side of one the batch norm"
	for _, c := range []struct {
		tensors     shapes
		activation  files.Activation
		order, want string
		layers      int
	}{
		{tensors: linears("0", "2"), want: unnamed},
		{tensors: linears("fc"), want: "none"},
		{tensors: linears("0", "1", "3"), activation: "gelu", want: "none gelu none"},
		{tensors: linears("0", "2", "4"), activation: "gelu", layers: 2, want: "gelu gelu"},
		{tensors: linears("0", "2", "4", "6"), activation: "gelu,tanh", layers: 3, want: unnamed},
		{tensors: linears("a", "b", "c"), order: "a tanh b c", want: unnamed},
		{tensors: linears("a", "b", "c"), order: "a tanh b none c sigmoid", want: "tanh none sigmoid"},
		{tensors: linears("a", "b"), order: "a tanh relu b", want: "must come straight after a module"},
		{tensors: withNorm(linears("0", "3"), "1", 2), activation: "tanh", want: "tanh none"},
		{tensors: withNorm(linears("a.0.0", "a.1.0"), "a.0.1", 2), activation: "tanh", want: "tanh none"},
		{tensors: withNorm(linears("0", "4"), "2", 2), activation: "tanh", want: unplaced},
		{tensors: withNorm(linears("0", "2"), "4", 2), activation: "tanh", want: unplaced},
		{tensors: withNorm(linears("fc1", "fc2"), "bn1", 2), activation: "tanh", want: "Options.Order fc1,bn1,tanh,fc2, or export"},
		{tensors: withNorm(linears("fc1", "fc2"), "bn1", 2), order: "fc1 tanh fc2", want: unplaced},
		{tensors: withNorm(linears("fc1", "fc2"), "norm", 2), order: "fc1 fc2", activation: "tanh", want: unplaced},
		{tensors: withNorm(linears("fc1", "fc2"), "bn1", 2), order: "fc1 bn1 tanh fc2", want: "tanh none"},
		{tensors: withNorm(linears("fc"), "bn", 2), order: "fc tanh bn", want: "tanh none"},
	} {
		stack, err := readNetwork(t, stateDict(t, c.tensors), files.Options{Activation: c.activation, Order: strings.Fields(c.order), Layers: c.layers})
		if err != nil {
			assert.ErrorContains(t, err, c.want, "%v", c)
			continue
		}
		var got []string
		for _, l := range stack {
			got = append(got, l.ActivationName())
		}
		assert.Equal(t, c.want, strings.Join(got, " "), "%v", c)
	}
}

func TestMaskBuffers(t *testing.T) {
	for _, mask := range []string{"fc.mask", "fc.weight_mask"} {
		file := contentsOf(t, stateDict(t, shapes{"fc.weight": {1, 1}, mask: {1, 1}}))
		for _, zeroed := range []int{4, 8} { // either tensor, since they come in any order
			changed := bytes.Clone(file)
			clear(changed[len(file)-zeroed:][:4])
			stack, err := readNetwork(t, put(t, "model.safetensors", changed), files.Options{})
			require.NoError(t, err)
			require.Zero(t, stack[0].Edges())
		}
	}
}

func TestShardedModels(t *testing.T) {
	const first, second, index = "m-1-of-2.safetensors", "m-2-of-2.safetensors", "m.safetensors.index.json"
	a, b := string(contentsOf(t, stateDict(t, linears("0", "2")))), string(contentsOf(t, stateDict(t, linears("4"))))
	listed := `{"weight_map": {"0.weight": "a.safetensors", "4.weight": "b.safetensors"}}`
	for name, contents := range map[string]map[string]string{
		first: {first: a, second: b}, "b.safetensors": {"a.safetensors": a, "b.safetensors": b, "other.safetensors": b, index: listed},
	} {
		folder := putFolder(t, contents)
		for _, path := range []string{folder, folder + "/" + name} {
			network, err := files.OpenNetwork(path, files.Options{Activation: files.ReLU})
			require.NoError(t, err)
			require.Equal(t, 3, network.Len())
			for _, file := range network.Files() {
				link := filepath.Join(t.TempDir(), "out.tsv")
				require.NoError(t, os.Symlink(file, link))
				_, err = files.CreateCategories[float32](link)
				require.ErrorContains(t, err, "would overwrite")
			}
			require.NoError(t, network.Close())
		}
	}
	for want, path := range map[string]string{
		"one of 2 shards of a model, and its folder holds 1": put(t, first, a),
		"this shard of the model is missing":                 putFolder(t, map[string]string{"a.safetensors": a, index: listed}) + "/a.safetensors",
		`tensor "4.weight" is not in`:                        putFolder(t, map[string]string{"a.safetensors": a, index: strings.Replace(listed, `"b.`, `"a.`, 1)}),
		"outside the index's folder":                         putFolder(t, map[string]string{index: strings.Replace(listed, `"b.`, `"../b.`, 1)}),
		"is in an earlier file too":                          putFolder(t, map[string]string{"epoch1.safetensors": a, "epoch2.safetensors": a}),
	} {
		_, err := files.OpenNetwork(path, files.Options{})
		assert.ErrorContains(t, err, want)
	}
}

func FuzzTensorIndex(f *testing.F) {
	f.Add(`{"weight_map": {"0.weight": "a.safetensors"}}`)
	f.Fuzz(func(t *testing.T, index string) {
		path := putFolder(t, map[string]string{"m.safetensors.index.json": index, "a.safetensors": string(contentsOf(t, stateDict(t, linears("0"))))})
		if stack, err := readNetwork(t, path, files.Options{}); err == nil {
			require.Len(t, stack, 1)
		}
	})
}

func TestExternalDataStaysInTheModelsFolder(t *testing.T) {
	const name = "residual.onnx.data"
	model, data := contentsOf(t, testenv.Data(t, "models/residual.onnx")), contentsOf(t, testenv.Data(t, "models/"+name))
	inner := filepath.Join(filepath.Dir(put(t, name[3:], data)), "inner")
	require.NoError(t, os.Mkdir(inner, 0o700))
	open := func(location string) error {
		require.NoError(t, os.WriteFile(inner+"/m.onnx", bytes.ReplaceAll(model, []byte(name), []byte(location)), 0o600))
		_, err := readNetwork(t, inner+"/m.onnx", files.Options{})
		return err
	}
	require.ErrorContains(t, open("../"+name[3:]), "outside the model's folder")
	require.ErrorContains(t, open(name), "no such file")
	require.NoError(t, os.Symlink("../"+name[3:], inner+"/"+name))
	require.ErrorContains(t, open(name), "no link to one outside")
	require.NoError(t, os.Remove(inner+"/"+name))
	require.NoError(t, os.WriteFile(inner+"/"+name, data[:len(data)-1], 0o600))
	require.ErrorContains(t, open(name), "cut short within tensor")
	require.NoError(t, os.WriteFile(inner+"/"+name, data, 0o600))
	require.NoError(t, open(name))

	network, err := files.OpenNetwork(inner+"/m.onnx", files.Options{})
	require.NoError(t, err)
	require.NoError(t, os.Truncate(inner+"/"+name, 0))
	for _, err := range network.Layers(t.Context(), 0, 1) {
		require.ErrorContains(t, err, name+": the file changed")
	}
	require.Error(t, network.Close())
}

func TestBiasFiles(t *testing.T) {
	const dense, triplets = "0.5 0 0 0\n0 0 0 2\n", "4 2 1\n"
	for _, contents := range []map[string]string{
		{"weights0.txt": dense, "bias0.txt": "1\n0\n0\n-4\n", "weights1.txt": "0 0\n0 0\n0 0\n0 1\n", "bias1.txt": "0 0.5\n"},
		{"l1-dense.tsv": dense, "l1-bias.tsv": "1\t1\t1\n1\t4\t-4\n", "l2-sparse.tsv": triplets, "l2-sparse-bias.tsv": "2\t1\t0.5\n"},
		{"W1.txt": dense, "b1.txt": "1,1\n4,-4\n", "W2.txt": triplets, "b2.npy": string(npyOf("False", "2,", []float32{0, 0.5}))},
		{"layer1.txt": dense, "bias1.txt": "1,0,0,-4\n", "layer2.txt": triplets, "bias2.mtx": banner + "2 1 1\n2 1 0.5\n"},
	} {
		for _, path := range everyContainer(t, contents) {
			stack, err := readNetwork(t, path, files.Options{LastActivation: files.Linear})
			require.NoError(t, err)
			require.Equal(t, []any{[]float64{0.5, 2}, []float64{1, 0, 0, -4}, []float64{0, 0.5}}, []any{stack[0].Weight, stack[0].Bias, stack[1].Bias})
		}
	}
	for want, name := range map[string]string{"no vector of biases for the layer's 4 neurons": "bias1.txt", "the bias of no layer": "bias2.txt"} {
		_, err := readNetwork(t, putFolder(t, map[string]string{"w1.txt": dense, name: "1\n2\n3\n"}), files.Options{LastActivation: files.Linear})
		assert.ErrorContains(t, err, want)
	}
}

func TestAnActivationForEachLayer(t *testing.T) {
	path := stateDict(t, linears("0", "2", "4"))
	for list, want := range map[files.Activation]string{"gelu": "gelu gelu none", "tanh,silu": "tanh silu none", "none,tanh,sigmoid": "none tanh sigmoid"} {
		stack, err := readNetwork(t, path, files.Options{Activation: list})
		require.NoError(t, err)
		require.Equal(t, want, stack[0].ActivationName()+" "+stack[1].ActivationName()+" "+stack[2].ActivationName())
	}
	_, err := readNetwork(t, path, files.Options{Activation: "relu,relu,relu,relu"})
	require.ErrorContains(t, err, "names 4 activations, but there are 3 layers")
}

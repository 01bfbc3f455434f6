package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/testenv"
)

func TestRowWiseModelsGiveTheirAnswers(t *testing.T) {
	t.Chdir(testenv.Data(t, "cases"))
	for name := range strings.FieldsSeq(`elu mish prelu swiglu projection topk tokens embeddings no-batch-axis reshape-rows
		sparse-weights int8-weights weight-norm optimised fp16 frame one-hot imputer multi-target`) {
		t.Run(name, func(t *testing.T) {
			inputs, err := filepath.Glob(name + ".input.*")
			require.NoError(t, err)
			tolerance := map[bool]string{false: "1e-5", true: "0.02"}[name == "fp16"]
			check := "infer --device cpu --tolerance " + tolerance + " --input " + inputs[0] + " --expect " + name + ".expected.npy --network %s"
			succeeds(t, check+" --fold --precision 64", name+".onnx")

			// A stored network has the same digest, so it can take up the model's checkpoint, and gives the same bits.
			folder := t.TempDir()
			var want []byte
			for i, network := range []string{name + ".onnx", folder + "/net", folder + "/net.safetensors"} {
				if i > 0 {
					succeeds(t, "convert --network "+name+".onnx --out %s", network)
				}
				succeeds(t, check+" --output %s", network, folder+"/y.npy")
				got, err := os.ReadFile(folder + "/y.npy")
				require.NoError(t, err)
				if i == 0 {
					want = got
				}
				require.Equal(t, want, got, network)
				succeeds(t, check+" --checkpoint %s", network, folder+"/checkpoint")
			}
		})
	}
}

func TestGraphsAreCutInspectedAndNotOverridden(t *testing.T) {
	t.Chdir(testenv.Data(t, "cases"))
	const swiglu = "infer --device cpu --network swiglu.onnx --input swiglu.input.npy"
	succeeds(t, swiglu+" --ranks 3 --fold --expect swiglu.expected.npy")
	require.Regexp(t, `(?m)^2 +16 +16 .* a graph of .*sum.*silu`, succeeds(t, "inspect swiglu.onnx"))
	require.Contains(t, succeeds(t, "inspect topk.onnx"), "top-k, take, lookup")
	_, err := inProcess(t, swiglu+" --activation gelu")
	require.ErrorContains(t, err, "layer 2 is a graph of operations")

	output := t.TempDir() + "/p.npy"
	succeeds(t, "infer --device cpu --network projection.onnx --input projection.input.npy --softmax --output %s", output)
	sum := 0.0
	for _, p := range valuesIn(t, output)[:10] {
		sum += p
	}
	require.InDelta(t, 1, sum, 1e-6)
}

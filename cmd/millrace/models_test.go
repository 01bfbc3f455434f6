package main

import (
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testenv"
)

func TestModelsGiveTheirAnswers(t *testing.T) {
	t.Chdir(testenv.Data(t, "models"))
	run := func(network, input, answer string) string {
		return succeeds(t, "infer --ranks 2 --device cpu --tolerance 1e-5 --network "+network+" --input "+input+" --expect "+answer+".expected.npy")
	}
	for name, flags := range map[string]string{
		"relu": "", "batchnorm": "", "lowrank": "", "gelu": " --activation gelu", "tanh": " --activation tanh", "silu": " --activation silu",
		"sigmoid": " --activation sigmoid", "relu6": " --activation relu6", "leaky": " --activation leaky-relu:0.01",
	} {
		require.NotContains(t, run(name+".onnx", "x.npy", name), "guess")
		run(name+".safetensors"+flags, "x.npy", name)
	}
	run("residual.onnx", "x.npy", "residual")
	run("sklearn.onnx", "x.npy", "sklearn")
	require.Contains(t, run("three.safetensors", "three.csv", "three"), "--format")
	for _, network := range []string{"sharded", "sharded/model-00001-of-00002.safetensors", "sharded/model.safetensors.index.json"} {
		run(network, "x.npy", "relu")
	}
	for _, input := range []string{"x.csv", "x.svm", "x-4x8.npy --labels labels.txt"} {
		require.Contains(t, run("relu.onnx", input, "relu"), "45 of 60")
	}

	_, err := inProcess(t, "infer --network gelu.safetensors --input x.npy --device cpu --expect gelu.expected.npy")
	require.Equal(t, exitDiffers, exitStatus(err))
	_, err = inProcess(t, "infer --network gated.onnx --input x.npy")
	require.ErrorContains(t, err, `with the operator "Mul"`)

	output := t.TempDir() + "/p.npy"
	succeeds(t, "infer --network relu.onnx --input x.npy --device cpu --softmax --output %s", output)
	logits, got, sum := valuesIn(t, "relu.expected.npy")[:10], valuesIn(t, output), 0.0
	for _, x := range logits {
		sum += math.Exp(x)
	}
	for j, x := range logits {
		require.InDelta(t, math.Exp(x)/sum, got[j], 1e-6)
	}
}

func TestNoOutputLandsOnAModelsOtherFiles(t *testing.T) {
	models, folder := testenv.Data(t, "models"), t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS(models)))
	t.Chdir(folder)
	for _, line := range []string{
		"infer --input x.npy --network residual.onnx --trace residual.onnx.data",
		"infer --input x.npy --network sharded --trace sharded/model.safetensors.index.json",
		"convert --network sharded/model-00001-of-00002.safetensors --out sharded/model-00002-of-00002.safetensors",
	} {
		_, err := inProcess(t, line)
		require.ErrorContains(t, err, "would overwrite", line)
		require.Equal(t, exitUsage, exitStatus(err))
	}
}

package main

import (
	"math"
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/testenv"
)

func TestModelsGiveTheirAnswers(t *testing.T) {
	t.Chdir(testenv.Data(t, "models"))
	run := func(network, input, answer string) string {
		return succeeds(t, "infer --ranks 2 --device cpu --tolerance 1e-5 --network "+network+" --input "+input+" --expect "+answer+".expected.npy")
	}
	for name, flags := range map[string]string{
		"relu": "", "batchnorm": " --activation relu", "lowrank": " --activation relu", "gelu": " --activation gelu", "tanh": " --activation tanh", "silu": " --activation silu",
		"sigmoid": " --activation sigmoid", "relu6": " --activation relu6", "leaky": " --activation leaky-relu:0.01",
	} {
		require.NotContains(t, run(name+".onnx", "x.npy", name), "guess")
		run(name+".safetensors"+flags, "x.npy", name)
	}
	run("residual.onnx", "x.npy", "residual")
	run("sklearn.onnx", "x.npy", "sklearn")
	run("three.safetensors", "three.csv --format table", "three")
	for _, network := range []string{"sharded", "sharded/model-00001-of-00002.safetensors", "sharded/model.safetensors.index.json"} {
		run(network, "x.npy", "relu")
	}
	for _, input := range []string{"x.csv", "x.svm", "x-4x8.npy --labels labels.txt"} {
		require.Contains(t, run("relu.onnx", input, "relu"), "45 of 60")
	}

	_, err := inProcess(t, "infer --network gelu.safetensors --input x.npy --device cpu --expect gelu.expected.npy")
	require.Equal(t, exitDiffers, exitStatus(err))
	run("gated.onnx", "x.npy", "gated")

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

func TestRearrangingAModelCostsNoAccuracy(t *testing.T) {
	t.Chdir(testenv.Data(t, "cases"))
	for _, name := range []string{"offset-keras", "offset-times", "offset-sklearn", "clip-small"} {
		check := "infer --device cpu --tolerance 1e-5 --input " + name + ".input.npy --expect " + name + ".expected.npy --network %s"
		succeeds(t, check+" --ranks 2", name+".onnx")
		succeeds(t, check+" --fold", name+".onnx")
		for _, stored := range []string{t.TempDir() + "/net", t.TempDir() + "/net.safetensors"} {
			succeeds(t, "convert --network "+name+".onnx --out %s", stored)
			succeeds(t, check, stored)
		}
	}
}

func TestAStateDictNeedsItsActivations(t *testing.T) {
	t.Chdir(testenv.Data(t, "cases"))
	const normed = "infer --device cpu --network norm-after-relu.safetensors --input norm-after-relu.input.npy"
	for _, line := range []string{
		"infer --network ../models/gelu.safetensors --input ../models/x.npy",
		"convert --network ../models/gelu.safetensors --out " + t.TempDir(),
		normed, normed + " --activation relu",
	} {
		_, err := inProcess(t, line)
		require.Regexp(t, "(--activation|--order).*ONNX.*--expect", err)
		require.Equal(t, exitUsage, exitStatus(err))
	}
	_, err := inProcess(t, normed+" --expect norm-after-relu.expected.npy")
	require.Equal(t, exitDiffers, exitStatus(err))
	require.NotContains(t, succeeds(t, normed+" --order fc1,relu,bn1,fc2 --expect norm-after-relu.expected.npy"), "guess")
}

func TestClassNamesSurviveConversion(t *testing.T) {
	t.Chdir(testenv.Data(t, "cases"))
	accuracy := func(network string) string {
		return regexp.MustCompile(`accuracy +94.*`).FindString(succeeds(t, "infer --device cpu --input class-names.input.csv --network %s", network))
	}
	want := accuracy("class-names.onnx")
	require.NotEmpty(t, want)
	for _, stored := range []string{t.TempDir() + "/net", t.TempDir() + "/net.safetensors"} {
		succeeds(t, "convert --network class-names.onnx --out %s", stored)
		require.Equal(t, want, accuracy(stored))
	}
}

func TestNoOutputLandsOnAModelsOtherFiles(t *testing.T) {
	models, folder := testenv.Data(t, "models"), t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS(models)))
	t.Chdir(folder)
	for _, line := range []string{
		"infer --input x.npy --network residual.onnx --trace residual.onnx.data",
		"infer --input x.npy --activation relu --network sharded --trace sharded/model.safetensors.index.json",
		"convert --activation relu --network sharded/model-00001-of-00002.safetensors --out sharded/model-00002-of-00002.safetensors",
	} {
		_, err := inProcess(t, line)
		require.ErrorContains(t, err, "would overwrite", line)
		require.Equal(t, exitUsage, exitStatus(err))
	}
}

func TestTablesGetNamedAnswers(t *testing.T) {
	t.Chdir(testenv.Data(t, "cases"))
	const features = " --columns alcohol,malic_acid,ash,flavanoids,color_intensity,proline"
	answers := t.TempDir() + "/answers.csv"
	succeeds(t, "infer --device cpu --network ids.onnx --input ids.input.csv --expect ids.expected.npy --keep id --predictions %s", answers)
	written, err := os.ReadFile(answers)
	require.NoError(t, err)
	require.Regexp(t, `^id,class,score\n5000,barolo,0\.9\d+\n5037,`, string(written))

	succeeds(t, "infer --device cpu --network ids.onnx --input frame.sorted.csv --expect ids.expected.npy"+features)
	packed := t.TempDir() + "/frame.safetensors"
	succeeds(t, "convert --network frame.onnx --out %s", packed)
	for _, network := range []string{"frame.onnx", packed} {
		succeeds(t, "infer --device cpu --network %s --input frame.sorted.csv --expect frame.expected.npy", network)
	}
	_, err = inProcess(t, "infer --device cpu --network one-hot.onnx --input frame.input.csv")
	require.ErrorContains(t, err, `has no column "region"`)
	_, err = inProcess(t, "infer --device cpu --network frame.onnx --input imputer.input.csv")
	require.ErrorContains(t, err, "malic_acid")
	succeeds(t, "infer --device cpu --network parquet.onnx --input parquet.input.parquet --expect parquet.expected.npy")
	require.Contains(t, succeeds(t, "infer --device cpu --network extreme.onnx --input extreme.input.txt --expect extreme.expected.npy"), "% at 5")
}

//go:build long

package main

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"github.com/millrace-hpc/millrace/internal/testing/testenv"
)

// pyTorchBin returns the folder of a Python that has PyTorch, scikit-learn and ONNX Runtime.
func pyTorchBin(t *testing.T) string {
	cmd := exec.CommandContext(t.Context(), "../../scripts/conda-env", "pytorch",
		"pytorch-cpu", "onnx", "onnxscript", "onnxruntime", "skl2onnx", "scikit-learn", "safetensors", "pandas", "libblas=*=*openblas")
	cmd.Stderr = os.Stderr
	prefix, err := cmd.Output()
	if err != nil {
		testenv.Missing(t, "PyTorch, scikit-learn and ONNX Runtime from conda-forge")
	}
	return filepath.Join(strings.TrimSpace(string(prefix)), "bin")
}

func execIn(t *testing.T, folder string, command ...string) string {
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir = folder
	printed, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", printed)
	return string(printed)
}

// The page's Python is run as one program, and then each of its commands.
func TestLongPyTorchPageRuns(t *testing.T) {
	page, err := os.ReadFile("../../docs/pytorch.md")
	require.NoError(t, err)
	code := map[string]string{}
	for _, block := range regexp.MustCompile("(?s)```(python|sh)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		code[block[1]] += block[2]
	}
	folder, python := t.TempDir(), pyTorchBin(t)+"/python"
	const checkpoint = `state = model.state_dict()
state["1.weight"], state["4.weight"] = state["1.weight"].to_sparse_csr(), state["4.weight"].to_sparse()
torch.save({"epoch": 3, "model_state_dict": state}, "model.pt")`
	execIn(t, folder, python, "-c", code["python"]+checkpoint)
	printed := execIn(t, folder, "bash", "-euc", "python() { '"+python+`' "$@"; }`+"\n"+code["sh"])
	require.Equal(t, strings.Count(code["sh"], "--expect"), strings.Count(printed, "the outputs match"), printed)
	require.Contains(t, printed, "accuracy")

	_, err = inProcess(t, "inspect %s", folder+"/model.pt")
	_, recipe, found := strings.Cut(err.Error(), "\n  ")
	require.True(t, found)
	require.Contains(t, code["sh"], recipe, "the page has the recipe that the error gives")
}

func TestLongRandomModelsMatchONNXRuntime(t *testing.T) {
	const seeds = 20
	folder := t.TempDir()
	execIn(t, ".", pyTorchBin(t)+"/python", "testdata/python/architectures.py", folder, fmt.Sprint(seeds))
	models, err := filepath.Glob(folder + "/*.onnx")
	require.NoError(t, err)
	require.Len(t, models, seeds*5/2)
	for _, model := range models {
		stem := strings.TrimSuffix(model, ".onnx")
		_, err := inProcess(t, "infer --device cpu --network %s --input %s --expect %s", model, stem+".x.npy", stem+".y.npy")
		assert.NoError(t, err)
	}
}

func TestLongRandomGraphsMatchONNXRuntime(t *testing.T) {
	const seeds = 42
	folder := t.TempDir()
	execIn(t, ".", pyTorchBin(t)+"/python", "testdata/python/graphs.py", folder, fmt.Sprint(seeds))
	inputs, err := filepath.Glob(folder + "/*.x.*")
	require.NoError(t, err)
	require.Len(t, inputs, 3*seeds+2)
	for _, input := range inputs {
		stem, _, _ := strings.Cut(input, ".x.")
		_, err := inProcess(t, "convert --network %s --out %s", stem+".onnx", stem+".safetensors")
		if !assert.NoError(t, err) {
			continue
		}
		for _, network := range []string{stem + ".onnx", stem + ".safetensors"} {
			_, err := inProcess(t, "infer --device cpu --network %s --input %s --expect %s", network, input, stem+".y.npy")
			assert.NoError(t, err, network)
		}
	}

	refused, err := filepath.Glob(folder + "/refused/*.onnx")
	require.NoError(t, err)
	require.Len(t, refused, 4)
	for _, model := range refused {
		_, err := inProcess(t, "inspect %s", model)
		assert.Regexp(t, `node \d+.*`+strings.TrimSuffix(filepath.Base(model), ".onnx"), err)
	}
}

func TestLongRearrangedModelsAreAsAccurateAsONNXRuntime(t *testing.T) {
	const seeds = 600
	folder := t.TempDir()
	execIn(t, ".", pyTorchBin(t)+"/python", "testdata/python/offsets.py", folder, fmt.Sprint(seeds))
	for seed := range seeds {
		stem := filepath.Join(folder, fmt.Sprint(seed))
		text, err := os.ReadFile(stem + ".error")
		require.NoError(t, err)
		theirs, err := strconv.ParseFloat(string(text), 64)
		require.NoError(t, err)
		succeeds(t, "infer --device cpu --network %s --input %s --output %s", stem+".onnx", stem+".x.npy", stem+".ours.npy")
		ours := floats.Distance(valuesIn(t, stem+".ours.npy"), valuesIn(t, stem+".y.npy"), math.Inf(1))
		assert.LessOrEqual(t, ours, max(4*theirs, 1e-5), "seed %d", seed)
	}
}

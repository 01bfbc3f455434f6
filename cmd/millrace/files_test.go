package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/testenv"
	"github.com/millrace-hpc/millrace/sparse/files"
)

// inProcess runs a command line, with paths in place of each %s, and returns all that it printed.
func inProcess(t testing.TB, line string, paths ...string) (string, error) {
	var printed strings.Builder
	args := strings.Fields(line)
	for i := range args {
		if args[i] == "%s" {
			args[i], paths = paths[0], paths[1:]
		}
	}
	root := newRoot()
	root.SetArgs(args)
	root.SetOut(&printed)
	root.SetErr(&printed)
	err := root.ExecuteContext(t.Context())
	return printed.String(), err
}

func succeeds(t testing.TB, line string, paths ...string) string {
	t.Helper()
	printed, err := inProcess(t, line, paths...)
	require.NoError(t, err, line)
	return printed
}

func valuesIn(t *testing.T, path string) []float64 {
	t.Helper()
	matrix, err := files.OpenInputs[float64](path, 0, files.Options{})
	require.NoError(t, err)
	defer matrix.Close()
	rows, _ := matrix.Dims()
	all, err := matrix.Slice(0, rows)
	require.NoError(t, err)
	return all.Value
}

func TestPrunedLeNetGivesItsLogits(t *testing.T) {
	network, digits := testenv.Data(t, "pruned/lenet-300-100.safetensors"), testenv.Data(t, "pruned/digits.npy")
	want := valuesIn(t, testenv.Data(t, "pruned/logits.npy"))
	logits := t.TempDir() + "/logits.npy"
	for ranks := 1; ranks <= 3; ranks++ {
		printed := succeeds(t, "infer --network %s --activation relu --input %s --output %s --ranks %s", network, digits, logits, fmt.Sprint(ranks))
		require.Equal(t, 1, strings.Count(printed, "784 → 300"), "the assumed stack is printed once")
		require.InDeltaSlice(t, want, valuesIn(t, logits), 1e-4)
	}
}

func TestLAGraphFilesGiveTheirCategories(t *testing.T) {
	network := t.TempDir() + "/net.safetensors"
	succeeds(t, "generate network --neurons 1024 --layers 30 --out %s", network)
	succeeds(t, "infer --network %s --input %s --truth %s", network,
		testenv.Data(t, "lagraph/sparse-images-1024_subset.mtx"), testenv.Data(t, "lagraph/neuron1024-l120-categories_subset.mtx"))
}

func TestConvertedFilesGiveTheSameOutput(t *testing.T) {
	t.Chdir(t.TempDir())
	succeeds(t, "generate network --neurons 40 --layers 3 --pattern random --seed 2 --bias -0.125 --cap none --out net")
	succeeds(t, "generate inputs --neurons 40 --rows 9 --out in.tsv")
	succeeds(t, "convert --network net --out net.safetensors")
	succeeds(t, "convert --input in.tsv --neurons 40 --out in.npy")
	succeeds(t, "convert --input in.npy --transpose --out columns.mtx.zst")
	succeeds(t, "convert --input columns.mtx.zst --transpose --out in.safetensors")
	succeeds(t, "infer --network net --input in.tsv --output want.npy")
	succeeds(t, "infer --network net.safetensors --input in.safetensors --output got.npy")
	require.NotEmpty(t, valuesIn(t, "want.npy"))
	require.Equal(t, valuesIn(t, "want.npy"), valuesIn(t, "got.npy"))

	require.Regexp(t, `1-3 +40 +40 +1280 +80% +-0.125 +none +relu +strip +8 kB`, succeeds(t, "inspect net.safetensors"))
	require.Contains(t, succeeds(t, "inspect in.safetensors"), "as inputs: rows 9 (0 all zero), width 40")
	require.Regexp(t, `(?s)as inputs: rows 9.*as a network.*1 +9 +40 .*needs --bias`, succeeds(t, "inspect in.npy"))
	succeeds(t, "generate network --neurons 64 --layers 2 --out radix.tar.gz")
	require.Regexp(t, `1-2 +64 +64 +2048 +50% +-0.2 +32 +relu +block`, succeeds(t, "inspect radix.tar.gz"))
}

func TestWrongFileFlagsAreWrongUsage(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("w.tsv", []byte("1 1 1\n"), 0o600))
	for line, want := range map[string]string{
		"inspect":                             "one PATH",
		"inspect w.tsv --layers 0":            "--layers",
		"inspect w.tsv --bias NaN":            "--bias",
		"inspect w.tsv --cap 0":               "--cap",
		"inspect w.tsv --index-base 2":        "--index-base",
		"inspect w.tsv --activation swish":    "--activation",
		"inspect w.tsv --order a,,b":          "--order",
		"inspect w.tsv --neurons 99999999":    "--neurons",
		"convert --out x":                     "either --network or --input",
		"convert --input w.tsv":               "needs --out",
		"convert --input w.tsv --out ./w.tsv": "would overwrite",
		"convert --input w.tsv --out x.xlsx":  "extension",
		"convert --network w.tsv --out x":     "give --bias",
		"generate":                            "network or inputs",

		"convert --input w.tsv --bias 1 --out x.npy":                    "--bias does not apply",
		"generate network --neurons 100 --layers 1 --out x":             "power of two",
		"generate network --neurons 64 --layers 1 --pattern no --out x": "--pattern",
		"generate inputs --neurons 1000 --mnist m --out x":              "square number",
		"generate inputs --neurons 1024 --mnist m --rows 5 --out x":     "--rows does not apply",
	} {
		_, err := inProcess(t, line)
		require.ErrorContains(t, err, want, line)
		// main makes wrong usage of whatever the flag parser refuses.
		assert.True(t, exitStatus(err) == exitUsage || strings.HasPrefix(err.Error(), `invalid argument "`), line)
	}
}

func TestNoPathSteersTheTerminal(t *testing.T) {
	t.Chdir(t.TempDir())
	succeeds(t, "generate network --neurons 64 --layers 2 --out net")
	succeeds(t, "generate inputs --neurons 64 --rows 3 --out in.tsv")
	const file, infer = "a\x1b[2J\nb", "infer --network net --input in.tsv "
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	succeeds(t, infer+"--checkpoint %s", file+"-saved")
	for line, path := range map[string]string{
		infer + "--output %s":                                   file + ".xlsx",
		infer + "--output %s --top 1 --predictions p.tsv":       file + ".tsv.bz2",
		infer + "--predictions %s":                              file + "/p.tsv",
		infer + "--trace %s":                                    file + "/t.json",
		infer + "--categories %s":                               file + ".npy",
		infer + "--input-scale 2 --checkpoint %s":               file + "-saved",
		"convert --network net --out %s":                        file + ".npy",
		"generate inputs --neurons 1024 --out x.tsv --mnist %s": file + "/images",
		infer + "--checkpoint %s":                               file + "/saved",
		"convert --input in.tsv --out %s":                       file + ".xlsx",
		"generate network --neurons 64 --layers 1 --out %s":     file + "/net",
	} {
		_, err := inProcess(t, line, path)
		if assert.ErrorContains(t, err, `a\x1b[2J\nb`, line) {
			assert.NotContains(t, err.Error(), "\x1b", line)
		}
	}
}

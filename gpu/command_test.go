//go:build cuda && standin

package gpu_test

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
	"github.com/millrace-hpc/millrace/internal/testing/testenv"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

const (
	standIn       = "cuda (test stand-in, not a GPU)"
	sharedStandIn = "cuda (test stand-in, not a GPU, shared by 2 ranks)"
)

// make test-gpu builds the command beside the stand-in.
var command = filepath.Join(os.Getenv("LD_LIBRARY_PATH"), "..", "millrace")

// The parts of the command's JSON that these tests read.
type (
	inferReport struct {
		Categories int
		Stages     []struct {
			Device, Handover string
			Choices          []struct {
				Kernel string
				Layers int
				Timed  bool
			}
			LastLayer     int     `json:"last_layer"`
			KernelSeconds float64 `json:"kernel_seconds"`
		}
	}
	transferReport struct {
		Devices []string
		Rows    []struct {
			Bytes        int
			HostToDevice float64 `json:"host_to_device_gb_per_second"`
			DeviceToHost float64 `json:"device_to_host_gb_per_second"`
			StageToStage float64 `json:"stage_to_stage_gb_per_second"`
			Linked       float64 `json:"device_to_device_gb_per_second"`
		}
	}
)

func inTime(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// line returns a command line that runs millrace, with settings in its environment.
func line(settings []string, args ...string) []string {
	return slices.Concat([]string{"env"}, settings, []string{command}, args)
}

func direct(t *testing.T, line []string) *exec.Cmd {
	return exec.CommandContext(inTime(t), line[0], line[1:]...)
}

// launched runs one rank for each line.
func launched(t *testing.T, l launch.Launcher, lines ...[]string) *exec.Cmd {
	all := lines[0]
	for _, line := range lines[1:] {
		all = slices.Concat(all, []string{":", "-n", "1"}, line)
	}
	return l.Command(inTime(t), 1, all[0], all[1:]...)
}

// succeeds returns a command's JSON and its standard error.
func succeeds[Report any](t *testing.T, cmd *exec.Cmd) (report Report, stderr string) {
	t.Helper()
	var messages bytes.Buffer
	cmd.Stderr = &messages
	out, err := cmd.Output()
	require.NoError(t, err, messages.String())
	require.NoError(t, json.Unmarshal(out, &report), string(out))
	return report, messages.String()
}

func fails(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	require.Error(t, err, string(out))
	require.Positive(t, cmd.ProcessState.ExitCode(), string(out))
	return string(out)
}

func devicesOf(r inferReport) (names []string) {
	for _, s := range r.Stages {
		names = append(names, s.Device)
	}
	return names
}

// randomCase returns the arguments that run a network whose activations neither
// die nor saturate, so that they show any layer's fault.
func randomCase(t *testing.T, more ...string) []string {
	return generatedCase(t, 128, 24, 300, more...)
}

func generatedCase(t *testing.T, neurons, layers, rows int, more ...string) []string {
	network, inputs := filepath.Join(t.TempDir(), "network"), filepath.Join(t.TempDir(), "inputs.tsv")
	for _, args := range [][]string{
		{"generate", "network", "--pattern", "random", "--neurons", strconv.Itoa(neurons), "--layers", strconv.Itoa(layers), "--out", network},
		{"generate", "inputs", "--neurons", strconv.Itoa(neurons), "--rows", strconv.Itoa(rows), "--out", inputs},
	} {
		out, err := direct(t, line(nil, args...)).CombinedOutput()
		require.NoError(t, err, string(out))
	}
	return slices.Clip(append([]string{"infer", "--json", "--network", network, "--input", inputs}, more...))
}

func officialCase(t *testing.T, more ...string) []string {
	return append([]string{
		"infer", "--json", "--device", "cuda",
		"--network", testenv.Data(t, "challenge/neuron1024.tar.gz"),
		"--input", testenv.Data(t, "lagraph/sparse-images-1024_subset.mtx"),
		"--truth", testenv.Data(t, "lagraph/neuron1024-l120-categories_subset.mtx"),
	}, more...)
}

func TestOfficialCaseOnTwoRanks(t *testing.T) {
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		r, _ := succeeds[inferReport](t, l.Command(inTime(t), 2, command, officialCase(t)...))
		require.Equal(t, 19, r.Categories)
		require.Equal(t, []string{standIn, standIn}, devicesOf(r))
	})
}

func TestOfficialCaseFolded(t *testing.T) {
	r, _ := succeeds[inferReport](t, direct(t, line([]string{"MILLRACE_STANDIN_DEVICES=1"}, officialCase(t, "--fold", "--ranks", "2")...)))
	require.Equal(t, 19, r.Categories)
	require.Equal(t, []string{sharedStandIn, sharedStandIn}, devicesOf(r))
}

// Each rank sees one device, as under Slurm's binding, and calls it device 0.
func TestMixedRanksGiveTheCPUsBits(t *testing.T) {
	output := filepath.Join(t.TempDir(), "out.npy")
	args := randomCase(t, "--output", output)
	succeeds[inferReport](t, direct(t, line(nil, append(args, "--device", "cpu")...)))
	want, err := os.ReadFile(output)
	require.NoError(t, err)

	args = slices.Clip(append(args, "--stages", "4"))
	bound := func(device string) []string { return line([]string{"CUDA_VISIBLE_DEVICES=" + device}, args...) }
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		require.NoError(t, os.Remove(output))
		r, _ := succeeds[inferReport](t, launched(t, l, bound("1"), line(nil, append(args, "--device", "cpu")...), bound("0"), bound("1")))
		names := devicesOf(r)
		require.Len(t, names, 4)
		require.Equal(t, []string{sharedStandIn, names[1], standIn, sharedStandIn}, names)
		require.Contains(t, names[1], "cpu (")
		got, err := os.ReadFile(output)
		require.NoError(t, err)
		require.True(t, bytes.Equal(want, got), "the outputs differ")
	})
}

func TestTheReportSaysWhatWasChosen(t *testing.T) {
	args := generatedCase(t, 1024, 2, 10, "--ranks", "1")
	slow := []string{"MILLRACE_STANDIN_SPEED=1", "MILLRACE_STANDIN_SLOW=gather_staged"}
	r, _ := succeeds[inferReport](t, direct(t, line(slow, args...)))
	last := r.Stages[0].Choices[len(r.Stages[0].Choices)-1]
	require.Regexp(t, `^gather \(\d+ threads\)$`, last.Kernel)
	require.True(t, last.Timed && last.Layers == 2, last)

	args = slices.DeleteFunc(args, func(arg string) bool { return arg == "--json" })
	out, err := direct(t, line(append(slow, "MILLRACE_GPU_DISABLE=tuning"), args...)).Output()
	require.NoError(t, err)
	require.Contains(t, string(out), "Rank 0 chose gather_staged for 2 of its 2 layers, by estimate.")
}

func TestPrunedNetwork(t *testing.T) {
	read := func(path string) *sparse.Batch[float64] {
		in, err := files.OpenInputs[float64](path, 0, files.Options{})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, in.Close()) })
		rows, _ := in.Dims()
		all, err := in.Slice(0, rows)
		require.NoError(t, err)
		return all
	}
	want := read(testenv.Data(t, "pruned/logits.npy"))
	for ranks := 1; ranks <= 3; ranks++ {
		output := filepath.Join(t.TempDir(), "logits.npy")
		r, _ := succeeds[inferReport](t, direct(t, line([]string{"MILLRACE_STANDIN_DEVICES=3"},
			"infer", "--json", "--ranks", strconv.Itoa(ranks), "--stages", strconv.Itoa(ranks), "--output", output, "--activation=relu",
			"--network", testenv.Data(t, "pruned/lenet-300-100.safetensors"), "--input", testenv.Data(t, "pruned/digits.npy"))))
		require.Equal(t, slices.Repeat([]string{standIn}, ranks), devicesOf(r))
		got := read(output)
		require.Equal(t, want.Start, got.Start)
		require.InDeltaSlice(t, want.Value, got.Value, 1e-4)
	}
}

func TestWithoutADevice(t *testing.T) {
	// The loader stops at this empty file, even on a machine that has a driver.
	broken := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(broken, "libcuda.so.1"), nil, 0o644))
	stub := t.TempDir()
	compile := direct(t, []string{"cc", "-shared", "-xc", "-", "-o", filepath.Join(stub, "libcuda.so.1")})
	compile.Stdin = strings.NewReader("int cuInit(unsigned flags) { return 34; }")
	require.NoError(t, compile.Run())
	args := randomCase(t)
	for setting, why := range map[string]string{
		"LD_LIBRARY_PATH=" + stub:   "no CUDA driver: libcuda.so.1 is the toolkit's stub",
		"LD_LIBRARY_PATH=" + broken: "no CUDA driver: " + broken,
		"CUDA_VISIBLE_DEVICES=":     "no CUDA device: cuInit: ",
	} {
		r, stderr := succeeds[inferReport](t, direct(t, line([]string{setting}, args...)))
		require.Contains(t, devicesOf(r)[0], "cpu (")
		require.Contains(t, stderr, why)
		require.Contains(t, fails(t, direct(t, line([]string{setting}, append(args, "--device", "cuda")...))), why)
	}
}

// The inputs are one batch. Of two batches on a device that is lost, either may be the
// first to report it, from whatever call it had reached.
func TestAFailedDeviceEndsTheJob(t *testing.T) {
	args := randomCase(t, "--repeat", "1000", "--batch", "300", "--stages", "2")
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		for setting, message := range map[string]string{
			"MILLRACE_STANDIN_MEMORY=50000":           `out of memory: .*cuMemGetInfo`,
			"MILLRACE_STANDIN_FAIL=cuMemAlloc:3":      `cuMemAlloc of \d+ bytes: out of memory`,
			"MILLRACE_STANDIN_FAIL=cuLaunch:100":      `cuLaunchKernel of \w+: .*CUDA_ERROR_LAUNCH_FAILED`,
			"MILLRACE_STANDIN_FAIL=cuLaunch:100:lost": `cuLaunchKernel of \w+: the device is lost`,
		} {
			out := fails(t, launched(t, l, line(nil, args...), line([]string{setting}, args...)))
			require.Regexp(t, `rank 1: .*stand-in.* \(GPU-[-0]+1\): `+message, out)
			require.NotContains(t, out, "leaked")
		}
	})
}

func TestBenchTransfer(t *testing.T) {
	r, _ := succeeds[transferReport](t, direct(t, line(nil, "bench", "transfer", "--json", "--ranks", "3", "-i", "2", "-m", "5000:40000")))
	require.Equal(t, []string{sharedStandIn, standIn, sharedStandIn}, r.Devices)
	require.Len(t, r.Rows, 3)
	for i, row := range r.Rows {
		require.Equal(t, 8192<<i, row.Bytes)
		require.Positive(t, min(row.HostToDevice, row.DeviceToHost, row.StageToStage, row.Linked))
	}
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		r, _ := succeeds[transferReport](t, l.Command(inTime(t), 2, command, "bench", "transfer", "--json", "-i", "5", "-m", "8192:16384"))
		require.Positive(t, min(r.Rows[0].Linked, r.Rows[1].Linked))
	})
	out, err := direct(t, line([]string{"MILLRACE_STANDIN_PEERS=no"}, "bench", "transfer", "-i", "1", "-m", "4096")).Output()
	require.NoError(t, err)
	require.Regexp(t, ` -\n# No link for 4096 bytes: .*cuCtxEnablePeerAccess`, string(out))
	require.Contains(t, fails(t, direct(t, line(nil, "bench", "transfer", "-m", "9:8"))), "--message-size 9:8 is no range")
}

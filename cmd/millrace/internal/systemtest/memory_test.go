//go:build !race

package systemtest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

// peak returns the most memory that any process of a job that has ended had resident.
func (j *launched) peak() int64 { return launch.PeakMemory(j.cmd.ProcessState) }

// lacksMemory requires a refusal that matches a pattern.
func (j *launched) lacksMemory(pattern string) {
	j.t.Helper()
	assert.Equal(j.t, 1, j.wait(patience))
	assert.Regexp(j.t, "not enough memory: .*"+pattern, j.log.String())
	assert.NotContains(j.t, j.log.String(), "goroutine")
}

// code bounds the page cache that a peak includes: the program, its libraries and a few pages of data.
const code = 32 << 20

// prepareLarge makes a network of 768 MiB, inputs for it, and their right output.
var prepareLarge = sync.OnceValue(func() error {
	if err := prepare(); err != nil {
		return err
	}
	for _, args := range [][]string{
		{"generate", "network", "--neurons=4096", "--layers=745", "--pattern=random", "--out", shared("large.safetensors")},
		{"generate", "inputs", "--neurons=4096", "--rows=100", "--out", shared("few.safetensors")},
		inferLarge("--output", shared("large.npy")),
	} {
		if _, err := try(append([]string{shared("bin/millrace")}, args...)...); err != nil {
			return err
		}
	}
	return nil
})

func inferLarge(more ...string) []string {
	return append([]string{"infer", "--network", shared("large.safetensors"), "--input", shared("few.safetensors"), "--json"}, more...)
}

func requireLargeOutput(t *testing.T, path string) {
	t.Helper()
	must(t, "cmp", shared("large.npy"), path)
}

// under runs the command after a line of shell, which sets a limit.
func under(t *testing.T, l launch.Launcher, ranks int, limit string, args ...string) *launched {
	return startProgram(t, l, ranks, "bash", append([]string{"-c", limit + ` && exec "$@"`, "bash", shared("bin/millrace")}, args...)...)
}

func TestBudgetsComeFromRealLimits(t *testing.T) {
	require.NoError(t, prepareLarge())
	output := filepath.Join(t.TempDir(), "out.npy")
	// Threads' stacks count against this limit, so their number is fixed. A rank is left about 330 MiB.
	t.Run("ulimit -d", func(t *testing.T) {
		const limit = "export GOMAXPROCS=2; ulimit -d 560000"
		launch.Each(t, func(t *testing.T, l launch.Launcher) {
			under(t, l, 4, limit, inferLarge("--output", output)...).succeeds()
			requireLargeOutput(t, output)
		})
		under(t, alone, 1, limit, inferLarge()...).lacksMemory("ulimit -d")
	})

	t.Run("ulimit -v", func(t *testing.T) {
		folder := t.TempDir()
		layer, input := filepath.Join(folder, "layer1.tsv"), filepath.Join(folder, "input.txt")
		require.NoError(t, os.WriteFile(layer, []byte("16777216 16777216 1\n"), 0o644))
		require.NoError(t, os.WriteFile(input, []byte("1 16777216 1\n"), 0o644))
		under(t, alone, 1, "ulimit -v 4000000", "infer", "--network", layer, "--bias=0", "--input", input).lacksMemory(`needs [\d.]+ GiB.*ulimit -v`)
	})

	t.Run("ulimit -v, with threads whose arenas would use it up", func(t *testing.T) {
		inputs := filepath.Join(t.TempDir(), "inputs.tsv")
		must(t, shared("bin/millrace"), "generate", "inputs", "--neurons=256", "--rows=100000", "--out", inputs)
		under(t, alone, 1, "export GOMAXPROCS=8; ulimit -v 1900000", inferFrom(inputs, "--layers=2", "--json")...).succeeds()
	})

	t.Run("Slurm's variables", func(t *testing.T) {
		under(t, alone, 2, "export SLURM_MEM_PER_NODE=300", inferLarge()...).lacksMemory("its share of what is left under Slurm's limit")
	})
}

// denseModel writes a PyTorch file whose layers join so many neurons in turn, with every edge.
func denseModel(t *testing.T, widths ...int) string {
	var tensors []string
	size := 0
	for i := range len(widths) - 1 {
		end := size + 4*widths[i]*widths[i+1]
		tensors = append(tensors, fmt.Sprintf(`"%d.weight":{"dtype":"F32","shape":[%d,%d],"data_offsets":[%d,%d]}`, i, widths[i+1], widths[i], size, end))
		size = end
	}
	header, path := "{"+strings.Join(tensors, ",")+"}", filepath.Join(t.TempDir(), "model.safetensors")
	weights := bytes.Repeat([]byte{0x39}, size) // each is about 0.0002
	require.NoError(t, os.WriteFile(path, slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), weights), 0o644))
	return path
}

func TestALayerIsRefusedBeforeItIsRead(t *testing.T) {
	require.NoError(t, prepare())
	const limit = "export GOMAXPROCS=2; ulimit -d 330000" // which leaves about 130 MiB
	model, packed := denseModel(t, 256, 4000, 4000), filepath.Join(t.TempDir(), "packed.safetensors")
	must(t, shared("bin/millrace"), "convert", "--network", model, "--activation=relu", "--out", packed)
	inputs := filepath.Join(t.TempDir(), "inputs.npy")
	must(t, shared("bin/millrace"), "generate", "inputs", "--neurons=256", "--rows=10", "--out", inputs)
	for _, network := range []string{model, packed} {
		under(t, alone, 1, limit, "infer", "--network", network, "--activation=relu", "--input", inputs).lacksMemory(`edges: 16000000\) needs \d+ MiB.*ulimit -d.*give each rank`)
		under(t, alone, 1, limit, "inspect", network).lacksMemory("reading it takes over")
	}

	t.Run("and the advice is enough", func(t *testing.T) {
		text := filepath.Join(t.TempDir(), "text")
		must(t, shared("bin/millrace"), "convert", "--network", denseModel(t, 256, 8000), "--out", text)
		for network, edges := range map[string]string{model: "16000000", text: "2048000"} {
			j := start(t, alone, 1, "infer", "--network", network, "--activation=relu", "--input", inputs, "--memory=64MiB")
			j.lacksMemory("edges: " + edges)
			advice := regexp.MustCompile(`give --memory (\w+)`).FindStringSubmatch(j.log.String())
			require.NotNil(t, advice)
			start(t, alone, 1, "infer", "--network", network, "--activation=relu", "--input", inputs, "--json", "--memory", advice[1]).succeeds()
		}
	})

	t.Run("large layers after a small one are read one at a time", func(t *testing.T) {
		model := denseModel(t, 256, 16, 2100, 2100, 2100, 2100, 2100, 2100, 2100, 2100, 2100)
		under(t, alone, 1, limit, "infer", "--network", model, "--activation=relu", "--input", inputs).lacksMemory("give each rank")
	})
}

// peaksAt returns the peak memory of the shared network on some rows as text, and on ten times as many.
func peaksAt(t *testing.T, rows int, name string, flags ...string) (peaks [2]int64) {
	require.NoError(t, prepare())
	for i, rows := range []int{rows, 10 * rows} {
		inputs := filepath.Join(t.TempDir(), name)
		must(t, shared("bin/millrace"), "generate", "inputs", "--neurons=256", fmt.Sprint("--rows=", rows), "--out", inputs)
		j := start(t, alone, 1, append(inferFrom(inputs, "--layers=2", "--json"), flags...)...)
		require.Equal(t, rows, j.succeeds().Inputs)
		peaks[i] = j.peak()
	}
	return peaks
}

func TestTenTimesTheRowsOfTextTakeNoMoreMemory(t *testing.T) {
	peaks := peaksAt(t, 40_000, "inputs.tsv", "--memory=128MiB")
	assert.Less(t, float64(peaks[1]), 1.2*float64(peaks[0]))
}

func TestWideRowsStayInBudget(t *testing.T) {
	require.NoError(t, prepare())
	const width, budget = 200_000, 128 << 20
	folder := t.TempDir()
	layer, table, line := filepath.Join(folder, "layer.tsv"), filepath.Join(folder, "table.csv"), filepath.Join(folder, "line.csv")
	require.NoError(t, os.WriteFile(layer, fmt.Appendln(nil, width, 1, 1), 0o644))
	must(t, "sh", "-c", `yes 0.25 | head -n $0 | paste -s -d, > "$2"; for _ in $(seq 30); do cat "$2"; done > "$1"; tr -d '\n' < "$1" > "$2"`,
		fmt.Sprint(width), table, line)
	run := func(input string) *launched {
		return start(t, alone, 1, "infer", "--network", layer, "--bias=0", "--input", input, "--json", fmt.Sprint("--memory=", budget))
	}

	j := run(table)
	assert.Equal(t, 30, j.succeeds().Inputs)
	assert.Less(t, j.peak(), int64(budget+code))
	j = run(line)
	j.lacksMemory("reading it takes over")
	assert.Less(t, j.peak(), int64(budget+code))
}

func TestAHugeBatchIsLowered(t *testing.T) {
	require.NoError(t, prepare())
	output := filepath.Join(t.TempDir(), "out.npy")
	j := start(t, alone, 2, infer("--batch=2000000000", "--memory=64MiB", "--output", output, "--json")...)
	assert.Less(t, j.succeeds().Batch, rows)
	assert.Contains(t, j.log.String(), "warning: batches of 2000000000 rows would take too much memory")
	assert.Less(t, j.peak(), int64(2*64<<20+code))
	must(t, "cmp", shared("right.npy"), output)
}

func TestAThousandRanksStartInLittleMemory(t *testing.T) {
	require.NoError(t, prepare())
	j := start(t, alone, 1024, infer("--layers=12", "--stages=4")...)
	require.Zero(t, j.wait(patience))
	assert.Less(t, j.peak(), int64(2e9))
	assert.Regexp(t, `(?m)^4 +256 +\d+-12 `, j.report.String())
	assert.Less(t, strings.Count(j.report.String(), "\n"), 25)
}

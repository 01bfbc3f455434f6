//go:build !race

package systemtest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

// linkBytes returns how many bytes have crossed between the two hosts, both ways, headers included.
func linkBytes(t *testing.T) int64 {
	t.Helper()
	table, err := os.ReadFile("/proc/self/net/dev")
	require.NoError(t, err)
	_, counts, _ := strings.Cut(string(table), "eth0:")
	fields, total := strings.Fields(counts), int64(0)
	for _, column := range []int{0, 8} {
		bytes, err := strconv.ParseInt(fields[column], 10, 64)
		require.NoError(t, err)
		total += bytes
	}
	return total
}

func sizeOf(t *testing.T, path string) int64 {
	t.Helper()
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info.Size()
}

func inferFrom(input string, more ...string) []string {
	return append([]string{"infer", "--network", shared("network.safetensors"), "--input", input}, more...)
}

const bootID = "/proc/sys/kernel/random/boot_id"

// shareKernel takes away the second host's own boot id. Hosts may write one file
// only if they have one kernel or a parallel file system, which tests lack.
func shareKernel(t *testing.T) { must(t, "/run/remote", "host2", "umount", bootID) }

func TestRowsStayOffTheLink(t *testing.T) {
	t.Parallel()
	eachMPI(t, twoHosts, func(t *testing.T, l launch.Launcher) {
		shareKernel(t)
		dense := filepath.Join(t.TempDir(), "inputs.npy")
		must(t, shared("bin/millrace"), "convert", "--input", shared("inputs.safetensors"), "--out", dense)
		for input, more := range map[string][]string{
			shared("inputs.safetensors"): nil,
			dense:                        {"--checkpoint", t.TempDir(), "--predictions", filepath.Join(t.TempDir(), "best.tsv")},
		} {
			out, before := newOutput(t, t.TempDir()), linkBytes(t)
			report := start(t, l, 2, inferFrom(input, append(more, out.flag(), "--stages=1", "--json")...)...).succeeds()
			share := float64(linkBytes(t)-before) / float64(sizeOf(t, input)+sizeOf(t, out.path))
			t.Logf("%.2f%% of the bytes crossed the link", 100*share)
			assert.Less(t, share, 0.02)
			assert.Equal(t, "each copy", report.ReadBy)
			assert.Equal(t, new("each copy"), report.WrittenBy)
			assert.Positive(t, report.Stages[1].LiveRows)
			out.isRight()
		}
	})
}

// TestEveryRouteGivesTheSameBytes changes what the second host sees, by mounts in its own namespace.
func TestEveryRouteGivesTheSameBytes(t *testing.T) {
	t.Parallel()
	eachMPI(t, twoHosts, func(t *testing.T, l launch.Launcher) {
		shareKernel(t)
		const rows = 900
		shards, others, results, saved := t.TempDir(), t.TempDir(), t.TempDir(), t.TempDir()
		for i, folder := range []string{shards, shards, others, others} {
			must(t, shared("bin/millrace"), "generate", "inputs", "--neurons=256", fmt.Sprint("--rows=", rows/2), fmt.Sprint("--seed=", i+1),
				"--out", filepath.Join(folder, fmt.Sprintf("part-%d.npy", i%2)))
		}
		labels, kernel := filepath.Join(t.TempDir(), "labels.txt"), filepath.Join(t.TempDir(), "boot_id")
		require.NoError(t, os.WriteFile(labels, []byte(strings.Repeat("0\n", rows)), 0o644))
		require.NoError(t, os.WriteFile(kernel, []byte("another kernel\n"), 0o644))

		// run returns the report, and what must not depend on the route.
		run := func(l launch.Launcher, ranks int, more ...string) (report string, answers []string) {
			t.Helper()
			j := start(t, l, ranks, inferFrom(shards, slices.Concat(more, []string{
				"--layers=3", "--bias=-0.35", "--batch=50", "--labels", labels, "--top=3", "--output", filepath.Join(results, "out.npy"),
				"--predictions", filepath.Join(results, "best.tsv"), "--categories", filepath.Join(results, "found.tsv"),
			})...)...)
			require.Zero(t, j.wait(patience))
			for line := range strings.Lines(j.report.String()) {
				if strings.HasPrefix(line, "accuracy") {
					answers = append(answers, strings.Join(strings.Fields(line), " "))
				}
			}
			answers = append(answers, must(t, "sh", "-c", `cd "$0" && ls -A && sha256sum * && rm *`, results))
			return j.report.String(), answers
		}
		_, want := run(alone, 1)
		require.Len(t, want, 2)

		const ownRows, ownOutput = "each copy of the pipeline read its own rows", "each copy of the pipeline wrote its own rows"
		checkpoint := "--checkpoint=" + filepath.Join(saved, "run")
		for _, c := range []struct{ mount, over, flag, read, written string }{
			{"", "", checkpoint, ownRows, ownOutput},
			{"", "", checkpoint, "900 rows came from the checkpoint", ownOutput},
			{"-t tmpfs tmpfs", shards, "--repeat=2", "rank 0 read all the rows: rank 1: ", ownOutput},
			{"--bind " + others, shards, "--fold=false", "rank 1 sees other files", ownOutput},
			{"-t tmpfs tmpfs", results, "--fold=false", ownRows, "rank 0 wrote all of the output: rank 1 can't write"},
			{"-t tmpfs tmpfs", saved, checkpoint + "2", ownRows, "rank 1 does not see the same folder"},
			{"--bind " + kernel, bootID, checkpoint, ownRows, "not known to be safe for writers on several nodes"},
		} {
			if c.mount != "" {
				must(t, "/run/remote", "host2", "mount", c.mount, c.over)
			}
			report, got := run(l, 4, "--stages=2", c.flag)
			assert.Contains(t, report, c.read)
			assert.Contains(t, report, c.written)
			assert.Equal(t, want, got, report)
			if c.mount != "" {
				must(t, "/run/remote", "host2", "umount", c.over)
			}
		}
	})
}

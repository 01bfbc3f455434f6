//go:build long && !race

package systemtest

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/testing/launch"
)

// budget is a third of the large network.
const budget = 256 << 20

func TestLongNetworkOfThreeBudgetsOnFourRanks(t *testing.T) {
	eachMPI(t, oneHost, func(t *testing.T, l launch.Launcher) {
		info, err := os.Stat(shared("large.safetensors"))
		require.NoError(t, err)
		require.GreaterOrEqual(t, info.Size(), int64(3*budget))
		output, memory := filepath.Join(t.TempDir(), "out.npy"), fmt.Sprint("--memory=", budget)

		j := start(t, l, 4, inferLarge(memory, "--output", output, "--stages=auto")...)
		report := j.succeeds()
		requireLargeOutput(t, output)
		assert.Less(t, j.peak(), int64(budget+code))
		for _, s := range report.Stages {
			assert.InDelta(t, budget*3/4, s.MemoryBytes, budget/4)
		}

		j = start(t, l, 2, inferLarge(memory)...)
		j.lacksMemory(`the layers take 768 MiB, .* 256 MiB \(--memory\).*; run it as 4 stages`)
		assert.Less(t, j.peak(), int64(budget+code))
	}, prepareLarge)
}

// childCgroup makes a memory cgroup of version 1 beneath the test's own. Version 2
// lets no cgroup that has processes, as the test's does, give its children limits.
func childCgroup(t *testing.T, limit int) string {
	own, _ := os.ReadFile("/proc/self/cgroup")
	path := regexp.MustCompile(`(?m)^\d+:memory:(.*)$`).FindSubmatch(own)
	if path == nil {
		t.Skip("there is no memory controller of version 1")
	}
	cgroup := filepath.Join("/sys/fs/cgroup/memory", string(path[1]), "millrace-test-"+rand.Text())
	if err := os.Mkdir(cgroup, 0o755); err != nil {
		t.Skip("no cgroup can be made: ", err)
	}
	t.Cleanup(func() { until(t, "the cgroup is empty", func() bool { return os.Remove(cgroup) == nil }) })
	require.NoError(t, os.WriteFile(filepath.Join(cgroup, "memory.limit_in_bytes"), fmt.Append(nil, limit), 0))
	return cgroup
}

// The kernel kills a rank that takes more than its budget.
func TestLongNetworkOfThreeCgroupLimitsOnFourRanks(t *testing.T) {
	launch.Each(t, func(t *testing.T, l launch.Launcher) {
		var cgroups []string
		for range 4 {
			cgroups = append(cgroups, childCgroup(t, budget))
		}
		require.NoError(t, prepareLarge())
		output := filepath.Join(t.TempDir(), "out.npy")
		join := fmt.Sprintf(`all=(%s); echo $$ >"${all[${PMI_RANK:-$OMPI_COMM_WORLD_RANK}]}/cgroup.procs"`, strings.Join(cgroups, " "))
		under(t, l, 4, join, inferLarge("--output", output)...).succeeds()
		requireLargeOutput(t, output)
		under(t, l, 2, join, inferLarge()...).lacksMemory("the cgroup's limit")
	})
}

// With an ample budget, the shorter inputs stay in memory and the longer don't.
func TestLongTenTimesTheRowsOfTextTakeNoMoreMemory(t *testing.T) {
	peaks := peaksAt(t, 150_000, "inputs.tsv")
	t.Log(peaks)
	assert.Less(t, float64(peaks[1]), 1.2*float64(peaks[0]))
}

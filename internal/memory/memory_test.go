package memory

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/topology"
)

func TestMemoryLimitsAreRead(t *testing.T) {
	for name, c := range map[string]struct {
		files, variables map[string]string
		want             []int64
	}{
		"none": {},
		"node": {files: map[string]string{"proc/meminfo": "MemTotal: 9 kB\nMemAvailable:   5 kB\n"}, want: []int64{5 << 10}},
		"cgroup version 2": {files: map[string]string{
			"proc/self/cgroup":                   "0::/job/step\n",
			"sys/fs/cgroup/job/step/memory.max":  "max\n",
			"sys/fs/cgroup/job/step/memory.high": "700\n",
			"sys/fs/cgroup/job/memory.max":       "1000\n",
			"sys/fs/cgroup/job/memory.stat":      "anon 100\nfile 800\nshmem 20\nanon_thp 50\n",
		}, want: []int64{700, 880}},
		"cgroup version 1": {files: map[string]string{
			"proc/self/cgroup":                               "4:memory:/job\n1:cpu:/\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes":     "9223372036854771712\n",
			"sys/fs/cgroup/memory/job/memory.limit_in_bytes": "1000\n",
			"sys/fs/cgroup/memory/job/memory.stat":           "cache 800\nrss 50\nshmem 10\ntotal_rss 100\ntotal_shmem 20\n",
		}, want: []int64{880}},
		"--mem":         {variables: map[string]string{"SLURM_MEM_PER_NODE": "3"}, want: []int64{3 << 20}},
		"--mem=0":       {variables: map[string]string{"SLURM_MEM_PER_NODE": "0"}},
		"--mem-per-cpu": {variables: map[string]string{"SLURM_MEM_PER_CPU": "3", "SLURM_CPUS_ON_NODE": "4"}, want: []int64{12 << 20}},
	} {
		root := t.TempDir()
		for path, content := range c.files {
			path = filepath.Join(root, path)
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
			require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
		}
		for _, variable := range []string{"SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE", "SLURM_MEM_PER_GPU"} {
			t.Setenv(variable, c.variables[variable])
		}
		var got []int64
		for _, l := range limitsUnder(root).Each {
			got = append(got, l.Free)
		}
		assert.Equal(t, c.want, got, name)
	}
}

func TestEachRankGetsItsShareOfItsTightestLimit(t *testing.T) {
	a, container, b := topology.Host{Name: "a", Machine: "1"}, topology.Host{Name: "c", Machine: "1"}, topology.Host{Name: "b", Machine: "2"}
	node, cgroup := Limit{Source: "node", Free: 1200}, Limit{Source: "cgroup", Scope: 7, Free: 400}
	slurm := Limit{Source: "Slurm", Free: 1000, Gross: true}
	budgets := Budgets(topology.Hosts{a, a, container, a, b, b}, []Limits{
		{Process: 1, Each: []Limit{node, cgroup}},
		{Process: 2, Each: []Limit{node, cgroup}},
		{Process: 3, Each: []Limit{node}},
		{Process: 4, Each: []Limit{node}, Asked: 5000},
		{Process: 5, Each: []Limit{node, slurm}, Held: 100},
		{Process: 5, Each: []Limit{node, slurm}, Held: 100},
	})
	var bytes []int64
	for _, budget := range budgets {
		bytes = append(bytes, budget.Room())
	}
	assert.Equal(t, []int64{200, 200, 300, 5000, 450, 450}, bytes)
	assert.Equal(t, "its share of what is left under cgroup", budgets[0].Source)
}

func TestADedicatedProcessPaysForWhatItHolds(t *testing.T) {
	m := Limits{Dedicated: true, Held: 10 << 20, Asked: 320 << 20}
	other := m
	other.Process++
	budgets := Budgets(make(topology.Hosts, 2), []Limits{m, other})
	assert.Equal(t, int64(310<<20-programBytes), budgets[1].Room())
	assert.Equal(t, budgets[1].Room()-320<<20/cacheShare, budgets[0].Room(), "rank 0 holds the inputs")
}

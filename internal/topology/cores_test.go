package topology

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestThreads(t *testing.T) {
	on := func(first, end int) (s Cores) {
		for cpu := first; cpu < end; cpu++ {
			s.CPUs = append(s.CPUs, cpu)
		}
		return s
	}
	limit := func(n int) Cores { return Cores{CPUs: on(0, 8).CPUs, Limit: n} }
	within := func(q ...Quota) Cores { return Cores{CPUs: on(0, 8).CPUs, Quotas: q} }

	for name, c := range map[string]struct {
		host []Cores
		want []int
	}{
		"alone":                 {[]Cores{on(0, 8)}, []int{8}},
		"unbound":               {[]Cores{on(0, 8), on(0, 8), on(0, 8)}, []int{3, 3, 2}},
		"bound to cores":        {[]Cores{on(0, 1), on(1, 2)}, []int{1, 1}},
		"bound to sockets":      {[]Cores{on(0, 4), on(4, 8), on(0, 4)}, []int{2, 4, 2}},
		"one inside another":    {[]Cores{on(0, 8), on(0, 2)}, []int{6, 2}},
		"more ranks than cores": {[]Cores{on(0, 2), on(0, 2), on(0, 2)}, []int{1, 1, 1}},
		"cpus per task":         {[]Cores{limit(2), limit(2)}, []int{2, 2}},
		"one limited":           {[]Cores{limit(1), on(0, 8)}, []int{1, 7}},
		"part of a core":        {[]Cores{within(Quota{1, 2.5})}, []int{3}},
		"one container":         {[]Cores{within(Quota{1, 4}), within(Quota{1, 4})}, []int{2, 2}},
		"a container each":      {[]Cores{within(Quota{1, 3}), within(Quota{2, 3})}, []int{3, 3}},
		"nested quotas":         {[]Cores{within(Quota{1, 3}, Quota{9, 4}), within(Quota{2, 3}, Quota{9, 4})}, []int{2, 2}},
	} {
		for i, want := range c.want {
			assert.Equal(t, want, threadsFor(c.host, i), "%s: rank %d", name, i)
		}
	}
}

func TestOwnCores(t *testing.T) {
	t.Setenv("SLURM_CPUS_PER_TASK", "1")
	seen := ownCores()
	assert.Len(t, seen.CPUs, runtime.NumCPU())
	assert.Equal(t, 1, threadsFor([]Cores{seen}, 0))
}

func TestQuotas(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  []float64
	}{
		"none": {},
		"version 2": {map[string]string{
			"proc/self/cgroup":                    "0::/job/step/task\n",
			"sys/fs/cgroup/job/step/task/cpu.max": "150000 100000\n",
			"sys/fs/cgroup/job/step/cpu.max":      "max 100000\n",
			"sys/fs/cgroup/job/cpu.max":           "400000 100000\n",
		}, []float64{1.5, 4}},
		"version 1, in a container that sees only its own": {map[string]string{
			"proc/self/cgroup":                            "3:cpuset:/docker/a\n2:cpu,cpuacct:/docker/a\n",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us":  "200000\n",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
		}, []float64{2}},
		"version 1, unlimited": {map[string]string{
			"proc/self/cgroup":                    "1:cpu:/\n0::/\n",
			"sys/fs/cgroup/cpu/cpu.cfs_quota_us":  "-1\n",
			"sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
		}, nil},
	} {
		root := t.TempDir()
		for path, content := range c.files {
			path = filepath.Join(root, path)
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
			require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
		}
		var got []float64
		for _, q := range quotas(root) {
			got = append(got, q.CPUs)
		}
		assert.Equal(t, c.want, got, name)
	}
}

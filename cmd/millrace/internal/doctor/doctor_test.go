package doctor

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/millrace-hpc/millrace/gpu"
	"github.com/millrace-hpc/millrace/internal/ranks/devices"
	"github.com/millrace-hpc/millrace/internal/topology"
	"github.com/millrace-hpc/millrace/mpi"
)

// healthy returns two ranks on each of two hosts, with four CPUs a host.
func healthy() []Rank {
	var ranks []Rank
	for _, host := range []string{"a", "a", "b", "b"} {
		ranks = append(ranks, Rank{
			Inventory: devices.Inventory{Placement: topology.Placement{Host: topology.Host{Name: host}, Cores: topology.Cores{CPUs: []int{0, 1, 2, 8}}}},
			Build:     "v1", Launcher: "srun", Kernel: "avx2", Tasks: "4",
			MPI:       mpi.Library{Path: "/lib/libmpich.so.12", Version: "MPICH 4", ThreadLevel: "MPI_THREAD_MULTIPLE"},
			Available: 4,
		})
	}
	return ranks
}

func TestFindings(t *testing.T) {
	bind := func(r []Rank) { r[2].Cores.CPUs, r[3].Cores.CPUs = []int{0}, []int{1} }
	x, y := gpu.ID{UUID: "GPU-x"}, gpu.ID{UUID: "GPU-y"}
	for _, c := range []struct {
		change func([]Rank)
		fatal  bool
		want   string
	}{
		{func(r []Rank) { r[2].Build = "v2" }, true, "different builds: v1 on ranks 0-1,3; v2 on rank 2"},
		{func(r []Rank) { r[0].MPI.Version = "MPICH 5" }, true, "libraries: MPICH 5 on rank 0; MPICH 4 on ranks 1-3"},
		{bind, false, "on b the job may use 4 CPUs, but is bound to 2 (0-1)"},
		{func(r []Rank) { bind(r); r[2].GPUs, r[3].GPUs = []gpu.ID{x}, []gpu.ID{y} }, false, ""},
		{func(r []Rank) { r[0].GPUs, r[1].GPUs = []gpu.ID{x, y}, []gpu.ID{x, y} }, false, ""},
		{func(r []Rank) { r[0].GPUs, r[1].GPUs = []gpu.ID{x}, []gpu.ID{x} }, false, "on a, ranks 0-1 share GPU-x"},
		{func(r []Rank) { r[3].NoGPU = "no driver" }, false, "no GPU for rank 3: no driver"},
		{func(r []Rank) { r[0].Launcher = "" }, false, "has 4 tasks, but no launcher"},
		{func(r []Rank) { r[0].NoMPI = "install one" }, false, "without MPI"},
		{func(r []Rank) {
			for i := range r {
				r[i].Host.Name, r[i].Cores.CPUs, r[i].Available = "a", []int{0, 1}, 2
			}
		}, false, "on a, 4 ranks take turns on 2 CPUs"},
	} {
		report := Report{Ranks: healthy()}
		c.change(report.Ranks)
		if found := report.Findings(); c.want == "" {
			assert.Empty(t, found)
		} else if assert.Len(t, found, 1, c.want) {
			assert.Contains(t, found[0].What, c.want)
			assert.Equal(t, c.fatal, found[0].Fatal, c.want)
			assert.Contains(t, report.String(), found[0].Fix)
		}
	}
}

func TestString(t *testing.T) {
	report := Report{Ranks: healthy()[1:], Hop: 1500, AllReduce: 90000}
	report.Ranks[0].GPUs = []gpu.ID{{UUID: "GPU-x", Name: "A100"}}
	report.Ranks[0].Transport, report.Ranks[1].Transport, report.Ranks[2].Transport = "MPI", "shared memory", "shared memory"
	assert.Equal(t, `rank  host  MPI      thread level         CPUs   threads  kernel  GPU
0     a     MPICH 4  MPI_THREAD_MULTIPLE  0-2,8  4        avx2    A100 GPU-x
1     b     MPICH 4  MPI_THREAD_MULTIPLE  0-2,8  2        avx2    none
2     b     MPICH 4  MPI_THREAD_MULTIPLE  0-2,8  2        avx2    none

build        v1
launcher     srun
library      /lib/libmpich.so.12
workarounds  none
transport    MPI on rank 0; shared memory on ranks 1-2
ring         ok, 1.5 µs a hop
allreduce    ok, 90.0 µs for 1 MiB

Nothing is wrong.
`, report.String())
}

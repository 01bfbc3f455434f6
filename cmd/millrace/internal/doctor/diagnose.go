package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/gpu"
	"github.com/millrace-hpc/millrace/internal/topology"
)

// A Finding is something wrong, and how to mend it.
type Finding struct {
	// Fatal means that a run may fail or be wrong, and not merely be slow.
	Fatal     bool
	What, Fix string
}

// Findings returns what is wrong with the launch. It need not look for a
// launcher from another MPI, or for separate one-rank worlds: mpi.Main refuses
// to start those, and says what to set.
func (r Report) Findings() []Finding {
	var found []Finding
	if builds := r.group(func(r Rank) string { return r.Build }); len(builds) > 1 {
		found = append(found, Finding{true, "the ranks run different builds: " + list(builds),
			"start one copy of millrace by its full path, from a file system that all hosts share"})
	}
	if libraries := r.group(func(r Rank) string { return r.MPI.Version }); len(libraries) > 1 {
		found = append(found, Finding{true, "the ranks use different MPI libraries: " + list(libraries),
			"load the same MPI on every host, or set MILLRACE_MPI_LIB"})
	}
	first := r.Ranks[0]
	if first.NoMPI != "" {
		found = append(found, Finding{false, "without MPI, ranks can run only in one process (--ranks)", first.NoMPI})
	}
	if first.Launcher == "" && first.Tasks != "" && first.Tasks != "1" {
		found = append(found, Finding{false, fmt.Sprintf("this Slurm job has %s tasks, but no launcher started this process", first.Tasks),
			"start it with srun --mpi=pmix for Open MPI, or srun --mpi=pmi2 for MPICH"})
	}
	for _, reason := range r.group(func(r Rank) string { return r.NoGPU }) {
		if reason.value != "" {
			found = append(found, Finding{false, fmt.Sprintf("no GPU for %s: %s", ranksText(reason.ranks), reason.value),
				"ask for GPUs (--gpus-per-task=1) on a node that has them, or pass --device cpu"})
		}
	}
	shares := r.shares()
	for _, host := range r.hosts() {
		found = append(found, r.checkCores(host, shares)...)
		found = append(found, checkGPUs(host, shares)...)
	}
	return found
}

func (r Report) checkCores(host class, shares []share) []Finding {
	var cpus []int
	available, computes := 0, false
	for _, rank := range host.ranks {
		cpus = append(cpus, r.Ranks[rank].Cores.CPUs...)
		available = max(available, r.Ranks[rank].Available)
		computes = computes || shares[rank].gpu.Ranks == 0
	}
	slices.Sort(cpus)
	cpus = slices.Compact(cpus)

	switch crowded := len(host.ranks) > len(cpus); {
	case len(cpus) < available && (computes || crowded):
		return []Finding{{false,
			fmt.Sprintf("on %s the job may use %d CPUs, but is bound to %d (%s), and the rest are idle", host.value, available, len(cpus), runs(cpus)),
			"pass --bind-to none to mpirun, or --cpus-per-task to srun as well as to sbatch"}}
	case crowded:
		return []Finding{{false,
			fmt.Sprintf("on %s, %d ranks take turns on %d CPUs", host.value, len(host.ranks), len(cpus)),
			fmt.Sprintf("start at most %d on that host", len(cpus))}}
	}
	return nil
}

func checkGPUs(host class, shares []share) (found []Finding) {
	for _, users := range classify(host.ranks, func(rank int) string { return shares[rank].gpu.Device.UUID }) {
		if users.value != "" && len(users.ranks) > 1 {
			found = append(found, Finding{false,
				fmt.Sprintf("on %s, %s share %s, and split its memory and time", host.value, ranksText(users.ranks), users.value),
				"start one rank a GPU (--gpus-per-task=1), and check that CUDA_VISIBLE_DEVICES hides none"})
		}
	}
	return found
}

// A share is the hardware that a run would give a rank.
type share struct {
	threads int
	gpu     gpu.Share
}

func (r Report) placements() (all topology.Placements) {
	for _, rank := range r.Ranks {
		all = append(all, rank.Placement)
	}
	return all
}

// shares supposes that every rank insists on a GPU, and that none is refused.
func (r Report) shares() (shares []share) {
	var seen [][]gpu.ID
	for _, rank := range r.Ranks {
		seen = append(seen, rank.GPUs)
	}
	placements := r.placements()
	for rank, dealt := range gpu.Deal(seen) {
		shares = append(shares, share{placements.Threads(rank), dealt})
	}
	return shares
}

// A class is the ranks that have something in common.
type class struct {
	value string
	ranks []int
}

// hosts returns the name and the ranks of each host.
func (r Report) hosts() (classes []class) {
	hosts, listed := r.placements().Hosts(), map[topology.Host]bool{}
	for rank, host := range hosts {
		if !listed[host] {
			listed[host], classes = true, append(classes, class{host.Name, hosts.With(rank)})
		}
	}
	return classes
}

func (r Report) group(by func(Rank) string) []class {
	all := make([]int, len(r.Ranks))
	for rank := range all {
		all[rank] = rank
	}
	return classify(all, func(rank int) string { return by(r.Ranks[rank]) })
}

// classify returns classes in order of their first rank.
func classify(ranks []int, by func(rank int) string) (classes []class) {
	index := map[string]int{}
	for _, rank := range ranks {
		value := by(rank)
		if _, known := index[value]; !known {
			index[value], classes = len(classes), append(classes, class{value: value})
		}
		c := &classes[index[value]]
		c.ranks = append(c.ranks, rank)
	}
	return classes
}

// list names each value, with its ranks if they don't all agree.
func list(classes []class) string {
	if len(classes) == 1 {
		return classes[0].value
	}
	texts := make([]string, len(classes))
	for i, c := range classes {
		texts[i] = fmt.Sprintf("%s on %s", c.value, ranksText(c.ranks))
	}
	return strings.Join(texts, "; ")
}

package memory

import (
	"cmp"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/topology"
)

// Limits are those on one rank's process, and what it holds already.
type Limits struct {
	// Process is the same for the ranks of one process, and for no others.
	Process uint64
	// Held is the process's resident memory, but for the page cache, which has its code and its mapped files.
	Held int64
	// Dedicated says that the process does nothing but run its ranks. See [Dedicate].
	Dedicated bool
	// Asked is the budget that the user gave the rank, in place of the limits, or zero.
	Asked int64
	Each  []Limit
}

// A Limit is shared by the ranks of a machine that see the same Source and Scope.
type Limit struct {
	Source string
	// Scope is a cgroup's inode, a Process, or zero for the whole machine.
	Scope uint64
	Free  int64
	// Gross says that what the ranks already hold has yet to be taken from Free.
	Gross bool
}

var thisProcess = rand.Uint64()

// OwnLimits describes this process.
func OwnLimits() Limits {
	m := limitsUnder("/")
	m.Process, m.Dedicated = thisProcess, dedicated.Load() != nil
	status := topology.ReadText("/", "proc/self/status")
	// A new thread takes address space for its stack, and for an arena of C's malloc.
	const stack, arena = 8 << 20, 64 << 20
	m.addRlimit("ulimit -v", unix.RLIMIT_AS, field(status, "VmSize:")<<10, stack+arena)
	m.addRlimit("ulimit -d", unix.RLIMIT_DATA, field(status, "VmData:")<<10, stack)
	return m
}

// limitsUnder reads the limits of the node, the cgroups and Slurm, from the file system under root.
func limitsUnder(root string) (m Limits) {
	status := topology.ReadText(root, "proc/self/status")
	m.Held = (field(status, "RssAnon:") + field(status, "RssShmem:")) << 10
	if free := field(topology.ReadText(root, "proc/meminfo"), "MemAvailable:") << 10; free > 0 {
		m.Each = append(m.Each, Limit{Source: "the node's free memory", Free: free})
	}
	for folder, inode := range topology.Cgroups(root, "memory") {
		if free, limited := freeInCgroup(folder); limited {
			m.Each = append(m.Each, Limit{Source: "the cgroup's limit", Scope: inode, Free: free})
		}
	}
	if mebibytes := slurmMemory(); mebibytes > 0 {
		m.Each = append(m.Each, Limit{Source: "Slurm's limit", Free: mebibytes << 20, Gross: true})
	}
	return m
}

// freeInCgroup counts the page cache as free, since the kernel gives that up first.
func freeInCgroup(folder string) (free int64, limited bool) {
	// Only one version's files exist. No limit reads as "max", or as nearly 2⁶³.
	const unlimited = 1 << 62
	limit := int64(unlimited)
	for _, name := range []string{"memory.max", "memory.high", "memory.limit_in_bytes"} {
		if n := number(topology.ReadText(folder, name)); n > 0 {
			limit = min(limit, n)
		}
	}
	if limit == unlimited {
		return 0, false
	}
	stat := topology.ReadText(folder, "memory.stat")
	used := field(stat, "anon") + field(stat, "shmem") + field(stat, "total_rss") + field(stat, "total_shmem")
	if strings.Contains(stat, "total_shmem") {
		used -= field(stat, "shmem") // version 1 lists the cgroup's own beside the total
	}
	return max(limit-used, 0), true
}

// slurmMemory returns the MiB that the job was given on this node, or zero for all.
func slurmMemory() int64 {
	variable := func(name string) int64 { return min(number(os.Getenv(name)), 1<<30) }
	return min(1<<40, cmp.Or(
		variable("SLURM_MEM_PER_NODE"),
		variable("SLURM_MEM_PER_CPU")*variable("SLURM_CPUS_ON_NODE"),
		variable("SLURM_MEM_PER_GPU")*variable("SLURM_GPUS_ON_NODE"),
	))
}

// addRlimit adds a limit on address space, of which some is used and each thread takes more.
func (m *Limits) addRlimit(source string, resource int, used, perThread int64) {
	var limit unix.Rlimit
	if unix.Getrlimit(resource, &limit) != nil || limit.Cur >= 1<<62 {
		return
	}
	free := max(int64(limit.Cur)-used, 0)
	free -= min(int64(runtime.GOMAXPROCS(0)+2)*perThread, free/2)
	// Go never unmaps its heap, so the gaps in it count too.
	m.Each = append(m.Each, Limit{Source: source, Scope: m.Process, Free: free / 8 * 7})
}

// field returns the number after a name at the start of a line, or zero.
func field(text, name string) int64 {
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == name {
			return number(words[1])
		}
	}
	return 0
}

// number returns zero for text that is not a positive integer.
func number(text string) int64 {
	n, _ := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	return max(n, 0)
}

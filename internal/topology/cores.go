package topology

import (
	"fmt"
	"os"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

// Cores are the CPUs that one rank may use, and the limits on its use of them.
type Cores struct {
	// CPUs is the affinity mask, in ascending order.
	CPUs []int `json:"cpus"`
	// Limit is the lesser of GOMAXPROCS and SLURM_CPUS_PER_TASK, or zero for none.
	Limit int `json:"limit,omitempty"`
	// Quotas are those of the rank's cgroup and the cgroups above it.
	Quotas []Quota `json:"quotas,omitempty"`
}

// A Quota limits the CPU time of all the ranks in a cgroup together.
type Quota struct {
	// Cgroup is an inode number, since each container calls its own cgroup "/".
	Cgroup uint64  `json:"cgroup"`
	CPUs   float64 `json:"cpus"`
}

// maxCPUs is the most that Linux can be configured for.
const maxCPUs = 8192

// ownCores returns what this process may use.
func ownCores() Cores {
	return Cores{CPUs: affinity(os.Getpid()), Limit: limit(runtime.GOMAXPROCS(0), "SLURM_CPUS_PER_TASK"), Quotas: quotas("/")}
}

// AvailableCPUs returns how many CPUs the job could use on this host if its
// launcher had not bound it.
func AvailableCPUs() int {
	// Asked for every CPU, the kernel grants those that the cgroup allows.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	bound, every := unix.NewCPUSet(maxCPUs), unix.NewCPUSet(maxCPUs)
	every.Fill()
	if unix.SchedGetaffinityDynamic(0, bound) == nil && unix.SchedSetaffinityDynamic(0, every) == nil {
		defer unix.SchedSetaffinityDynamic(0, bound) //nolint:errcheck // the thread had this mask a moment ago
	}
	return threadsFor([]Cores{{CPUs: affinity(0), Limit: limit(maxCPUs, "SLURM_CPUS_ON_NODE"), Quotas: quotas("/")}}, 0)
}

// limit lowers n to the count in an environment variable, if that is set.
func limit(n int, variable string) int {
	if count, err := strconv.Atoi(os.Getenv(variable)); err == nil && count > 0 {
		return min(n, count)
	}
	return n
}

// affinity returns the CPUs on which a thread may run, or none if it is gone.
func affinity(thread int) []int {
	mask := unix.NewCPUSet(maxCPUs)
	if unix.SchedGetaffinityDynamic(thread, mask) != nil {
		return nil
	}
	var cpus []int
	for cpu := range maxCPUs {
		if mask.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

// quotas reads this process's cgroups from the file system under root.
func quotas(root string) (found []Quota) {
	for folder, inode := range Cgroups(root, "cpu") {
		// Only one version's files exist. No limit reads as "max" or -1.
		both := ReadText(folder, "cpu.max") + ReadText(folder, "cpu.cfs_quota_us") + " " + ReadText(folder, "cpu.cfs_period_us")
		var quota, period float64
		if _, err := fmt.Sscan(both, &quota, &period); err == nil && quota > 0 {
			found = append(found, Quota{Cgroup: inode, CPUs: quota / period})
		}
	}
	return found
}

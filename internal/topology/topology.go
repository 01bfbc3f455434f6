// Package topology says which ranks share a host, and shares out its cores.
//
// Nothing else asks the kernel where a process runs. The package does not
// communicate: package mpi gathers a [Record] from each rank as a job starts, and
// a [Placement] is gathered from each rank of a group that opens devices.
package topology

import (
	"os"
	"strings"
	"sync"
)

// A Host is where a process runs. Two ranks are on the same host if their Hosts
// are equal: they have one kernel and one host name. Containers with names of
// their own are different hosts, though they draw on one machine's cores.
type Host struct {
	Name string
	// Machine is the kernel's boot id, which tells apart machines of one name.
	Machine string
}

// ThisHost returns this process's host. A part that the kernel won't give is empty.
var ThisHost = sync.OnceValue(func() Host {
	name, _ := os.Hostname()
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return Host{Name: name, Machine: strings.TrimSpace(string(id))}
})

// Hosts holds the host of each rank of a job or a group.
type Hosts []Host

// With returns the ranks on the same host as a rank, itself included, in ascending order.
func (hosts Hosts) With(rank int) (ranks []int) {
	for other, host := range hosts {
		if host == hosts[rank] {
			ranks = append(ranks, other)
		}
	}
	return ranks
}

// Several reports whether the ranks are on more than one host.
func (hosts Hosts) Several() bool { return len(hosts.With(0)) < len(hosts) }

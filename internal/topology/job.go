package topology

import (
	"bytes"
	"sync/atomic"
	"unique"

	"golang.org/x/sys/unix"
)

// A Record is what one rank tells the others as a job starts. It holds no
// pointer, so that MPI can carry it.
type Record struct {
	name    [64]byte // Linux allows no more
	machine [36]byte
	cpus    unix.CPUSet
}

// OwnRecord describes this process.
func OwnRecord() (r Record) {
	host := ThisHost()
	copy(r.name[:], host.Name)
	copy(r.machine[:], host.Machine)
	if host.Machine == "" || unix.SchedGetaffinity(0, &r.cpus) != nil {
		r.cpus.Fill() // not known, so not oversubscribed
	}
	return r
}

func (r *Record) host() Host {
	// Many ranks share a name, and so one string.
	text := func(padded []byte) string { return unique.Make(string(bytes.TrimRight(padded, "\x00"))).Value() }
	return Host{Name: text(r.name[:]), Machine: text(r.machine[:])}
}

// A Job is where the ranks of an MPI job run.
type Job struct {
	// Hosts is by rank in MPI_COMM_WORLD.
	Hosts Hosts
	// Oversubscribed says that some machine has more ranks than cores for them.
	Oversubscribed bool
}

// NewJob puts together the records of all ranks.
func NewJob(records []Record) *Job {
	job := &Job{Hosts: make(Hosts, len(records))}
	ranks, cpus := map[string]int{}, map[string]unix.CPUSet{}
	for rank, r := range records {
		job.Hosts[rank] = r.host()
		machine := job.Hosts[rank].Machine
		for i, word := range cpus[machine] {
			r.cpus[i] |= word
		}
		cpus[machine] = r.cpus
		ranks[machine]++
	}
	for machine, set := range cpus {
		job.Oversubscribed = job.Oversubscribed || ranks[machine] > set.Count()
	}
	return job
}

// HostsOf returns the hosts of a communicator's ranks, given as ranks of the world.
func (j *Job) HostsOf(worldRanks []int32) Hosts {
	hosts := make(Hosts, len(worldRanks))
	for i, rank := range worldRanks {
		hosts[i] = j.Hosts[rank]
	}
	return hosts
}

// World is this process's job. Package mpi gathers it as MPI starts, so that
// nothing else need ask the ranks again.
var World atomic.Pointer[Job]

package transport

import (
	"github.com/millrace-hpc/millrace/internal/topology"
	"github.com/millrace-hpc/millrace/mpi"
)

// ranksOfThisHost returns the ranks of comm that are on the caller's host, in
// order. That only says whom to try sharing memory with: attaching to their regions
// is the proof.
func ranksOfThisHost(comm *mpi.Comm) ([]int, error) {
	ranks, err := ranksInWorld(comm)
	if err != nil {
		return nil, err
	}
	if job := topology.World.Load(); job != nil {
		return job.HostsOf(ranks).With(comm.Rank()), nil
	}
	// Unlike mpi.Main, mpi.Init has gathered nothing.
	records := make([]topology.Record, comm.Size())
	if err := mpi.Allgather(comm, []topology.Record{topology.OwnRecord()}, records); err != nil {
		return nil, err
	}
	return topology.NewJob(records).Hosts.With(comm.Rank()), nil
}

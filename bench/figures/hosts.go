package main

import "context"

func init() { register(section{name: "hosts", place: 140, rounds: 3, measure: hosts}) }

// hosts runs the data channel beside C, between two test hosts.
func hosts(ctx context.Context, s *session) error {
	launchers, err := s.twoHosts(ctx)
	if err != nil {
		return err
	}
	middle := at("allreduce", mib, 100)
	trials := []trial{
		at("allreduce", 8, 3000), middle, at("allreduce", 16*mib, 8), at("allreduce", 64*mib, 3), at("bw", 4*mib, 2),
		at("bcast", mib, 100), at("reduce", mib, 100), at("allgather", mib, 50), at("alltoall", mib, 50), at("reduce_scatter", mib, 100),
	}
	return s.besideC(ctx, launchers, trials,
		headlines{middle: "The channel's AllReduce of 1 MiB, between two test hosts"},
		inChannel, side{name: "C with MPI's defaults", inC: true, mpiDefaults: true})
}

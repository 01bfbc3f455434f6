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
	return s.besideC(ctx, launchers, []trial{at("allreduce", 8, 3000), middle, at("allreduce", 16*mib, 8)},
		headlines{middle: "The channel's AllReduce of 1 MiB, between two test hosts"},
		inChannel, side{name: "C with MPI's defaults", inC: true, mpiDefaults: true})
}

package main

import "context"

func init() {
	register(section{name: "mpirest", place: 120, rounds: 5, slow: true, measure: bindingRest})
}

// bindingRest runs the microbenchmarks that the section "mpi" leaves out.
func bindingRest(ctx context.Context, s *session) error {
	launchers, err := s.oneHost()
	if err != nil {
		return err
	}
	trials := []trial{
		at("latency", 16*mib, 40),
		at("latency_mt", 8, 500), // few: C threads that share a core can take milliseconds each
		at("put_latency", 8, 100000),
		at("bibw", 8, 3000),
		at("bibw", mib, 20),
	}
	for _, name := range []string{"bcast", "reduce", "allgather", "alltoall", "reduce_scatter"} {
		trials = append(trials, at(name, 8, 100000), at(name, mib, 500))
	}
	return s.besideC(ctx, launchers, trials, nil, inMPI)
}

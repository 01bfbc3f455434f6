package main

import "context"

func init() { register(section{name: "mpi", place: 110, rounds: 3, measure: binding}) }

// binding runs package mpi beside C.
func binding(ctx context.Context, s *session) error {
	launchers, err := s.oneHost()
	if err != nil {
		return err
	}
	small, large := at("latency", 8, 100000), at("latency", mib, 300)
	return s.besideC(ctx, launchers, []trial{
		small, large,
		at("bw", 8, 2000),
		at("bw", mib, 10),
		at("bw_persistent", 8, 4000),
		at("put_latency", mib, 1000),
		at("get_bw", mib, 10),
		at("barrier", 0, 50000),
		at("allreduce", 8, 50000),
		at("allreduce", mib, 200),
	}, headlines{small: "Ping-pong of 8 bytes, with package `mpi`", large: "The same with 1 MiB"}, inMPI)
}

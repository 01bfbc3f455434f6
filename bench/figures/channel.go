package main

import "context"

func init() { register(section{name: "channel", place: 130, rounds: 3, measure: channel}) }

// channel runs the data channel beside C, on one host.
func channel(ctx context.Context, s *session) error {
	launchers, err := s.oneHost()
	if err != nil {
		return err
	}
	middle := at("allreduce", mib, 300)
	return s.besideC(ctx, launchers, []trial{at("allreduce", 8, 50000), middle, at("allreduce", 16*mib, 15)},
		headlines{middle: "The channel's AllReduce of 1 MiB, on one host"}, inChannel, inShared)
}

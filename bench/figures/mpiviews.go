package main

import "context"

func init() { register(section{name: "mpiviews", place: 115, rounds: 3, measure: bindingViews}) }

// bindingViews runs messages and collective writes through views beside C.
func bindingViews(ctx context.Context, s *session) error {
	launchers, err := s.oneHost()
	if err != nil {
		return err
	}
	trials := []trial{at("latency_view", mib, 300), at("write_all", mib, 50)}
	return s.besideC(ctx, launchers, trials, nil, side{name: inMPI.name, program: "views"})
}

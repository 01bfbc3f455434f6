package main

import (
	"context"
	"fmt"

	"github.com/millrace-hpc/millrace/bench/internal/chart"
)

// plots draws sweeps over sizes.
func plots(ctx context.Context, s *session) error {
	var trials []trial
	for bytes := 4; bytes <= mib; bytes *= 4 {
		trials = append(trials, at("latency", bytes, 100), at("allreduce", bytes, 100))
	}
	heats, err := s.raceTrials(ctx, false, trials, inC, inMPI, inChannel, inShared)
	if err != nil {
		return err
	}
	for _, name := range []string{"latency", "allreduce"} {
		for _, h := range heats {
			c := chart.Chart{Title: fmt.Sprintf("%s on two ranks, %s", name, mpiTitles[h.mpi]), YLabel: "Latency (µs)"}
			for i, t := range trials {
				if t.name != name {
					continue
				}
				for _, side := range h.sides {
					c.Add(side.name, t.bytes, figures(side.inCase(i)).median())
				}
			}
			if err := s.plot("plots", name+"-"+h.mpi+".svg", c.Title, &c); err != nil {
				return err
			}
		}
	}
	return nil
}

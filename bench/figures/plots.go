package main

import (
	"context"
	"fmt"

	"github.com/millrace-hpc/millrace/bench/internal/chart"
)

// plots draws sweeps over sizes.
func plots(ctx context.Context, s *session) error {
	launchers, err := s.launchers(ctx, false)
	if err != nil {
		return err
	}
	for _, sweep := range []struct {
		trial
		sides []side
	}{
		{trial{name: "latency", least: 1, most: mib, iterations: 200}, []side{inC, inMPI, inChannel}},
		{trial{name: "allreduce", least: 4, most: mib, iterations: 100}, []side{inC, inMPI, inChannel, inShared}},
	} {
		for _, l := range launchers {
			sides, err := s.measure(ctx, l, sweep.trial, sweep.sides...)
			if err != nil {
				return err
			}
			c := chart.Chart{Title: fmt.Sprintf("%s on two ranks, %s", sweep.name, mpiTitles[l.Name]), YLabel: "Latency (µs)"}
			for _, side := range sides {
				for size := sweep.least; size <= sweep.most; size *= 2 {
					c.Add(side.name, size, side.average(size))
				}
			}
			if err := s.plot("plots", sweep.name+"-"+l.Name+".svg", c.Title, &c); err != nil {
				return err
			}
		}
	}
	return nil
}

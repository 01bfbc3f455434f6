package main

import (
	"bytes"
	"context"
	"fmt"

	"github.com/millrace-hpc/millrace/bench/internal/chart"
)

func init() { register(section{name: "plots", place: 150, rounds: 3, measure: plots}) }

// plots draws sweeps over sizes.
func plots(ctx context.Context, s *session) error {
	launchers, err := s.oneHost()
	if err != nil {
		return err
	}
	s.plots = map[string][]byte{}
	for _, sweep := range []struct {
		trial
		sides []side
	}{
		{trial{"latency", 1, mib, 200}, []side{inC, inMPI, inChannel}},
		{trial{"allreduce", 4, mib, 100}, []side{inC, inMPI, inChannel, inShared}},
	} {
		for _, l := range launchers {
			medians, err := s.measure(ctx, l, sweep.trial, sweep.sides...)
			if err != nil {
				return err
			}
			c := chart.Chart{Title: fmt.Sprintf("%s on two ranks, %s", sweep.name, mpiTitles[l.Name]), YLabel: "Latency (µs)"}
			for i, side := range sweep.sides {
				for size := sweep.least; size <= sweep.most; size *= 2 {
					c.Add(side.name, size, medians[i][size])
				}
			}
			var drawn bytes.Buffer
			if err := c.Draw(&drawn, "svg"); err != nil {
				return err
			}
			file := sweep.name + "-" + l.Name + ".svg"
			s.plots[file] = drawn.Bytes()
			s.slots["plots"] += fmt.Sprintf("![%s](%s/%s)\n", c.Title, plotFolder, file)
		}
	}
	return nil
}

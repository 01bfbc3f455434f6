package main

import (
	"context"
	"slices"
)

// generating times "millrace generate".
func generating(ctx context.Context, s *session) error {
	generate := func(name string, args ...string) *contender {
		return timed(name, func(ctx context.Context) error {
			return command(ctx, slices.Concat([]string{"generate"}, args, []string{"--neurons", "1024", "--out", s.scratchFile("made.safetensors")})...)
		})
	}
	all := []*contender{
		generate("The challenge's network of 1024 × 480", "network", "--layers", "480"),
		generate("A random network of that size", "network", "--layers", "480", "--pattern", "random"),
	}
	if err := needData(mnistImages); err != nil {
		s.note("Inputs were not measured: that %s.", err)
	} else {
		all = append(all, generate("The inputs for 1024 neurons, from MNIST", "inputs", "--mnist", dataFile(mnistImages)))
	}
	if err := race(ctx, s.rounds, all...); err != nil {
		return err
	}
	add := s.table("times", 1, "Packed file", "Seconds")
	for _, c := range all {
		add(c.name, figure(seconds(c)))
	}
	return nil
}

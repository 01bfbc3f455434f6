package main

import (
	"context"
	"fmt"
)

// twelve runs every size of the challenge, folded.
func twelve(ctx context.Context, s *session) error {
	if err := needData(mnistImages); err != nil {
		return err
	}
	add := s.table("times", 0, "Neurons", "Layers", "Categories", "Seconds of inference", "Seconds before it", "Peak memory, GB")
	widths := []string{"1024", "4096", "16384", "65536"}
	if s.quick {
		widths = widths[:1]
	}
	for _, neurons := range widths {
		for _, depth := range []string{"120", "480", "1920"} {
			e := ours("Millrace", "bench", "infer", "--fold", "--neurons", neurons, "--layers", depth, "--mnist", dataFile(mnistImages))
			if err := race(ctx, s.rounds, e); err != nil {
				return err
			}
			gigabytes := e.sample(func(r result) float64 { return r.memory / 1e9 })
			add(neurons, depth, fmt.Sprint(e.results[0].Categories), seconds(e).String(), ready(e).String(), gigabytes.String())
		}
	}
	return nil
}

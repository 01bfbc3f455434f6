package main

import (
	"context"
	"fmt"
)

// wide runs the challenge's other widths, with every edge.
func wide(ctx context.Context, s *session) error {
	if err := needData(mnistImages); err != nil {
		return err
	}
	add := s.table("times", 0, "Neurons", "Categories", "Seconds", "Billions of edges a second")
	widths := []string{"4096", "16384", "65536"}
	if s.quick {
		widths = widths[:1]
	}
	for _, neurons := range widths {
		e := ours("Millrace", "bench", "infer", "--neurons", neurons, "--layers", fmt.Sprint(layers), "--mnist", dataFile(mnistImages))
		if err := race(ctx, s.rounds, e); err != nil {
			return err
		}
		rate := e.sample(func(r result) float64 { return r.EdgeRate / 1e9 })
		add(neurons, fmt.Sprint(e.results[0].Categories), seconds(e).String(), rate.String())
	}
	return nil
}

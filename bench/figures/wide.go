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
	network, inputs := s.scratchFile("network.safetensors"), s.scratchFile("inputs.safetensors")
	add := s.table("times", 0, "Neurons", "Categories", "Seconds", "Share of peak")
	widths := []string{"4096", "16384", "65536"}
	if s.quick {
		widths = widths[:1]
	}
	for _, neurons := range widths {
		if err := command(ctx, "generate", "network", "--neurons", neurons, "--layers", fmt.Sprint(layers), "--out", network); err != nil {
			return err
		}
		if err := command(ctx, "generate", "inputs", "--neurons", neurons, "--mnist", dataFile(mnistImages), "--out", inputs); err != nil {
			return err
		}
		plain := ours("Millrace", "infer", "--network", network, "--input", inputs)
		work, top, err := s.raceBesidePeak(ctx, network, inputs, plain)
		if err != nil {
			return err
		}
		add(neurons, fmt.Sprint(plain.results[0].Categories), figure(seconds(plain)), s.shareOfPeak(work, plain, top))
	}
	return nil
}

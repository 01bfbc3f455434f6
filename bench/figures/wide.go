package main

import (
	"context"
	"fmt"
)

func init() { register(section{name: "wide", place: 40, rounds: 3, slow: true, measure: wide}) }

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
		plain, top := ours("Millrace", "infer", "--network", network, "--input", inputs), peak()
		if err := race(ctx, s.rounds, plain, top); err != nil {
			return err
		}
		if err := agree(plain); err != nil {
			return err
		}
		categories := plain.results[0].Categories
		work, err := workOfFiles(ctx, network, inputs, categories)
		if err != nil {
			return err
		}
		add(neurons, fmt.Sprint(categories), figure(seconds(plain)), s.shareOfPeak(work, plain, top))
	}
	return nil
}

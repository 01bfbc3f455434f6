package main

import (
	"context"
	"fmt"

	"github.com/millrace-hpc/millrace/sparse/files"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

// random runs a network with no structure, in which no row dies and nothing folds.
func random(ctx context.Context, s *session) error {
	const neurons = 1024
	rows := s.scaled(3200)
	folder, inputs := s.scratchFile("random"), s.scratchFile("random.tsv")
	network, err := generate.Random(neurons, layers, 1)
	if err != nil {
		return err
	}
	if err := files.WriteNetwork(ctx, folder, network); err != nil {
		return err
	}
	if err := writeRandomInputs(ctx, inputs, rows); err != nil {
		return err
	}

	args := []string{"infer", "--network", folder, "--input", inputs}
	plain, folded := ours("Millrace", args...), ours("With `--fold`, where nothing merges", append(args, "--fold")...)
	mkl := s.peer("MKL", "mkl", folder, fmt.Sprint(neurons), fmt.Sprint(layers),
		fmt.Sprint(network.Bias), fmt.Sprint(network.Cap), inputs, fmt.Sprint(rows))
	if err := s.raceOnFiles(ctx, folder, inputs, plain, folded, mkl); err != nil {
		return err
	}
	if mkl.results != nil {
		s.headline("A random sparse network", title(mkl), speedup(plain, mkl))
	}
	return nil
}

// writeRandomInputs writes rows that are 1024 wide.
func writeRandomInputs(ctx context.Context, path string, rows int) error {
	return command(ctx, "generate", "inputs", "--neurons=1024", "--rows", fmt.Sprint(rows), "--out", path)
}

package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/sparse/files"
	"github.com/millrace-hpc/millrace/sparse/generate"
)

func init() { register(section{name: "random", place: 20, rounds: 3, measure: random}) }

// random runs a network with no structure, in which no row dies and nothing folds.
func random(ctx context.Context, s *session) error {
	const neurons = 1024
	rows := s.scaled(6400)
	folder, inputs := s.scratchFile("random"), s.scratchFile("random.tsv")
	network, err := generate.Random(neurons, layers, 1)
	if err != nil {
		return err
	}
	made, err := generate.Inputs[float32](rows, neurons, 1)
	if err != nil {
		return err
	}
	if err := files.WriteNetwork(ctx, folder, network); err != nil {
		return err
	}
	if err := files.WriteInputs(ctx, inputs, made); err != nil {
		return err
	}

	args := []string{"infer", "--network", folder, "--input", inputs}
	plain, top := ours("Millrace", args...), peak()
	others := []*engine{ours("With `--fold`, where nothing merges", append(args, "--fold")...)}
	mkl := program("MKL", built+"mkl", folder, fmt.Sprint(neurons), fmt.Sprint(layers),
		fmt.Sprint(network.Bias), fmt.Sprint(network.Cap), inputs, fmt.Sprint(rows))
	if s.hasPeer("MKL", "mkl") {
		others = append(others, mkl)
	}
	all := slices.Concat([]*engine{plain}, others)
	if err := race(ctx, s.rounds, append(all, top)...); err != nil {
		return err
	}
	work, err := liveWork(ctx, network, made, plain.results[0].Categories)
	if err != nil {
		return err
	}

	s.compare("times", plain, others...)
	s.slots["peak"] = describePeak(work, plain, top)
	if mkl.results != nil {
		s.headline("A random sparse network", title(mkl), seconds(mkl)/seconds(plain))
	}
	return agree(all...)
}

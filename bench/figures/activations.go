package main

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

// activations runs the same pruned weights with each activation, and as residual blocks.
func activations(ctx context.Context, s *session) error {
	const neurons, depth, blocks = 1024, 24, "gelu, in residual blocks of a LayerNorm and two layers"
	inputs := s.scratchFile("inputs.safetensors")
	if err := writeRandomInputs(ctx, inputs, s.scaled(3200)); err != nil {
		return err
	}

	network, random := make(sparse.Stack, depth), rand.New(rand.NewPCG(1, 2))
	for i := range network {
		network[i] = randomLayer(random, neurons, neurons, neurons/10)
	}
	var contenders []*contender
	for _, name := range []string{"relu", "leaky-relu", "gelu", "gelu-tanh", "silu", "tanh", "sigmoid", blocks} {
		for i, l := range network {
			activation := name
			if name == blocks {
				if activation = "none"; i%2 == 0 {
					activation, l.Residual, l.LayerNorm, l.Epsilon = "gelu", 2, true, 1e-5
				}
			}
			if err := l.SetActivation(activation); err != nil {
				return err
			}
		}
		path := s.scratchFile(fmt.Sprint(len(contenders), ".safetensors"))
		if err := files.WriteNetwork(ctx, path, network); err != nil {
			return err
		}
		contenders = append(contenders, ours(name, "infer", "--network", path, "--input", inputs))
	}
	if err := race(ctx, s.rounds, contenders...); err != nil {
		return err
	}

	add := s.table("times", 1, "Activation", "Seconds", "Time ÷ relu's")
	relu := contenders[0]
	add(relu.name, seconds(relu).String(), "")
	for _, e := range contenders[1:] {
		add(e.name, seconds(e).String(), ratioOf(seconds(e), seconds(relu)).String())
	}
	return agree(contenders...)
}

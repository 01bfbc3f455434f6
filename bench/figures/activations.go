package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

// activations runs the same pruned weights with each activation, and as residual blocks.
func activations(ctx context.Context, s *session) error {
	const neurons, depth, blocks = 1024, 24, "gelu, in residual blocks of a LayerNorm and two layers"
	inputs := s.scratchFile("inputs.safetensors")
	if err := writeRandomInputs(ctx, inputs, s.scaled(6400)); err != nil {
		return err
	}

	network, random := make(sparse.Stack, depth), rand.New(rand.NewPCG(1, 2))
	for i := range network {
		network[i] = prunedLayer(neurons, 0.1, random)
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
	for _, e := range contenders {
		add(e.name, figure(seconds(e)), figure(seconds(e)/seconds(contenders[0])))
	}
	return agree(contenders...)
}

// prunedLayer returns a square layer that keeps each edge by chance. Its activations neither die nor grow.
func prunedLayer(neurons int, kept float64, random *rand.Rand) *sparse.Layer {
	l := &sparse.Layer{In: neurons, Out: neurons, Start: []int64{0}}
	for range neurons {
		for source := range int32(neurons) {
			if random.Float64() < kept {
				weight := float32(random.NormFloat64() * math.Sqrt(2/(kept*float64(neurons))))
				l.Source, l.Weight = append(l.Source, source), append(l.Weight, float64(weight))
			}
		}
		l.Start, l.Bias = append(l.Start, int64(len(l.Source))), append(l.Bias, random.NormFloat64()/10)
	}
	return l
}

// Package inspect sums up networks and inputs for millrace inspect.
package inspect

import (
	"context"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/internal/ordered"
	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/residual"
	"github.com/millrace-hpc/millrace/sparse"
)

// Sizes are for float32. A tile is a thread's rows at one layer; see package cpu.
const (
	valueBytes, indexBytes, offsetBytes = 4, 4, 8
	tileBytesPerNeuron                  = layout.SlotBytes
)

// A Layer is what there is to say about a layer.
type Layer struct {
	In, Out, Edges int
	// Bias is the bias of every neuron, unless BiasVaries.
	Bias       float64
	BiasVaries bool
	Cap        float64
	Activation string
	// Steps lists its other steps, if it has any.
	Steps string
	// Kernels names the kernels that it gets on this machine's processor, joined by "+".
	Kernels string
	// Bytes is about how much memory it takes on a CPU.
	Bytes int
}

// A Run is layers First up to End, which are all alike.
type Run struct {
	Layer
	First, End int
}

// A Network is what there is to say about a network.
type Network struct {
	Runs         []Run
	Edges, Bytes int
	// TileBytes is the memory of the tiles between which a thread computes: two, or three in a residual block.
	TileBytes int
}

// OfNetwork reads every layer, and holds only a few at a time.
func OfNetwork(ctx context.Context, network sparse.Network) (*Network, error) {
	var blocks residual.Tracker
	tiles := 2
	jobs := func(yield func(ordered.Job[Layer]) bool) {
		number := 0
		for l, err := range network.Layers(ctx, 0, network.Len()) {
			ends := false
			if number++; err == nil {
				ends, err = blocks.Next(number, l.In, l.Out, l.Residual)
			}
			if err != nil {
				yield(ordered.Fail[Layer](err))
				return
			}
			if ends {
				tiles = 3
			}
			if !yield(func() (Layer, error) { return ofLayer(l, ends), nil }) {
				return
			}
		}
	}
	n, i := new(Network), 0
	for l, err := range ordered.Run(ctx, jobs) {
		if err != nil {
			return nil, err
		}
		if i == 0 || n.Runs[len(n.Runs)-1].Layer != l {
			n.Runs = append(n.Runs, Run{Layer: l, First: i})
		}
		i++
		n.Runs[len(n.Runs)-1].End = i
		n.Edges, n.Bytes = n.Edges+l.Edges, n.Bytes+l.Bytes
		n.TileBytes = max(n.TileBytes, tileBytesPerNeuron*max(l.In, l.Out))
	}
	n.TileBytes *= tiles
	return n, blocks.End()
}

// steps names a layer's steps besides its product and activation, in their order.
func steps(l *sparse.Layer, endsBlock bool) string {
	var names []string
	for _, step := range []struct {
		name    string
		present bool
	}{
		{"residual block begins", l.Residual > 0},
		{"LayerNorm", l.LayerNorm},
		{"scale and shift", len(l.Scale) > 0 || len(l.Shift) > 0},
		{"residual block ends", endsBlock},
		{"softmax", l.Softmax == sparse.Probabilities},
		{"log-softmax", l.Softmax == sparse.LogProbabilities},
	} {
		if step.present {
			names = append(names, step.name)
		}
	}
	return strings.Join(names, ", ")
}

func ofLayer(l *sparse.Layer, endsBlock bool) Layer {
	analysed, caches := layout.Analyze(l), layout.HostCaches()
	return Layer{
		In: l.In, Out: l.Out, Edges: l.Edges(), Cap: l.Cap, Activation: l.ActivationName(), Steps: steps(l, endsBlock),
		Bias: l.BiasAt(0), BiasVaries: slices.ContainsFunc(l.Bias, func(b float64) bool { return b != l.Bias[0] }),
		Kernels: strings.Join(analysed.CPUKernels(caches), "+"), Bytes: analysed.CPUBytes(caches, valueBytes),
	}
}

// Inputs is what there is to say about inputs.
type Inputs struct {
	Rows, Width, Entries, EmptyRows int
	// Bytes is the memory of all rows.
	Bytes int
}

// OfInputs reads every row, a batch at a time.
func OfInputs[T sparse.Float](inputs sparse.Inputs[T]) (*Inputs, error) {
	const batchRows = 1024
	in := new(Inputs)
	in.Rows, in.Width = inputs.Dims()
	for first := 0; first < in.Rows; first += batchRows {
		b, err := inputs.Slice(first, min(first+batchRows, in.Rows))
		if err != nil {
			return nil, err
		}
		for i := range len(b.Start) - 1 {
			index, _ := b.Row(i)
			if in.Entries += len(index); len(index) == 0 {
				in.EmptyRows++
			}
		}
	}
	in.Bytes = in.Entries*(valueBytes+indexBytes) + in.Rows*offsetBytes
	return in, nil
}

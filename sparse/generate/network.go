package generate

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/millrace-hpc/millrace/internal/argument"
	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/internal/ordered"
	"github.com/millrace-hpc/millrace/internal/source"
	"github.com/millrace-hpc/millrace/sparse"
)

// fanIn is the number of edges into each neuron.
const fanIn = 32

// A Network is a [sparse.Network] of square ReLU layers that are made on demand.
type Network struct {
	// Bias and Cap are those of every layer. They may be changed before the
	// layers are read. A Cap of zero is no limit.
	Bias, Cap float64

	neurons, layers int
	// jobs yields the jobs that make the edges of layers first up to end.
	jobs func(first, end int) iter.Seq[ordered.Job[*sparse.Layer]]
}

// Len returns the number of layers.
func (n *Network) Len() int { return n.layers }

// Layers yields layers first up to end, which it makes a few ahead in parallel.
func (n *Network) Layers(ctx context.Context, first, end int) iter.Seq2[*sparse.Layer, error] {
	return n.layersBehind(ctx, memory.ProcessGate{}, first, end)
}

// Source lets a pipeline make the network within its budget of memory. A program has no need to call it.
func (n *Network) Source() source.Network { return source.Network{Self: n, Layers: n.layersBehind} }

func (n *Network) layersBehind(ctx context.Context, gate memory.Gate, first, end int) iter.Seq2[*sparse.Layer, error] {
	return func(yield func(*sparse.Layer, error) bool) {
		if err := n.checkRead(ctx, first, end); err != nil {
			yield(nil, err)
			return
		}
		// All layers have one size, so only the first is admitted, and none is ahead of it.
		size := memory.LayerSize{In: n.neurons, Out: n.neurons, Edges: n.neurons * min(fanIn, n.neurons)}
		if err := gate.Admit(size, func() error { return nil }); err != nil {
			yield(nil, fmt.Errorf("layer %d: %w", first+1, err))
			return
		}
		for l, err := range ordered.RunWithin(ctx, gate.Ahead, n.jobs(first, end)) {
			if err == nil {
				l.Bias, l.Cap = []float64{n.Bias}, n.Cap
			}
			if !yield(l, err) {
				return
			}
		}
	}
}

var errNilContext = errors.New("the context is nil")

func (n *Network) checkRead(ctx context.Context, first, end int) error {
	switch {
	case ctx == nil:
		return errNilContext
	case n.jobs == nil:
		return errors.New("the network did not come from RadixNet or Random")
	}
	return argument.Range("layers", first, end, n.layers)
}

func checkSize(neurons, layers int) error {
	if layers < 1 {
		return fmt.Errorf("a network needs at least 1 layer, not %d", layers)
	}
	return checkWidth(neurons)
}

func checkWidth(neurons int) error {
	if neurons < 1 || neurons > sparse.MaxWidth {
		return fmt.Errorf("%d neurons is outside 1..%d", neurons, sparse.MaxWidth)
	}
	return nil
}

// evenStarts returns the offsets of lists that all have the same length.
func evenStarts(lists, length int) []int64 {
	start := make([]int64, lists+1)
	for j := range start {
		start[j] = int64(j) * int64(length)
	}
	return start
}

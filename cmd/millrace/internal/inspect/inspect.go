// Package inspect sums up networks and inputs for millrace inspect.
package inspect

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/internal/ordered"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/program/layout"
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
	// Graph says that Steps lists all of its operations, and that it has no one bias, cap or activation.
	Graph bool
	// Places is how many edges it would have if it were dense.
	Places int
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
	// TileBytes is the memory of the tiles between which a thread computes: two, three in a residual block, or a graph's buffers.
	TileBytes int
	// InPlace lists the layers that can work in one tile, and ByRow those for which
	// sparse rows get a kernel of their own. Both count from 0.
	InPlace, ByRow []int
	// ByRowBytes is the most that the weights for that kernel add to Bytes.
	ByRowBytes int
	// SparseTileBytes takes the place of TileBytes for very sparse inputs, which need no tile of their own.
	SparseTileBytes int
}

// OfNetwork reads every layer, and holds only a few at a time.
func OfNetwork(ctx context.Context, network sparse.Network) (*Network, error) {
	jobs := func(yield func(ordered.Job[*layout.Layer]) bool) {
		for l, err := range network.Layers(ctx, 0, network.Len()) {
			if err != nil {
				yield(ordered.Fail[*layout.Layer](err))
				return
			}
			if !yield(func() (*layout.Layer, error) { return layout.Of(l) }) {
				return
			}
		}
	}
	var chain program.Chain
	n, widest, buffers := new(Network), 0, 0
	inputs := 0 // their width, if widest leaves it out
	for analyzed, err := range ordered.Run(ctx, jobs) {
		if err != nil {
			return nil, err
		}
		ends, err := chain.Add(analyzed.Shape)
		if err != nil {
			return nil, err
		}
		l := ofLayer(analyzed, ends)
		if len(n.Runs) == 0 || n.Runs[len(n.Runs)-1].Layer != l {
			n.Runs = append(n.Runs, Run{Layer: l, First: chain.Next - 1})
		}
		n.Runs[len(n.Runs)-1].End = chain.Next
		n.Edges, n.Bytes = n.Edges+l.Edges, n.Bytes+l.Bytes

		index := chain.Next - 1
		form, width := layout.OnCPU(analyzed, index, layout.HostCaches(), valueBytes), analyzed.Widest()
		if form.InPlace {
			n.InPlace = append(n.InPlace, index)
		}
		if bytes := form.BySourceBytes(); bytes > 0 {
			n.ByRow, n.ByRowBytes = append(n.ByRow, index), n.ByRowBytes+bytes
		}
		if form.TakesLists {
			inputs, width = analyzed.In, analyzed.WidestOutput()
		}
		widest, buffers = max(widest, width, form.Slots), max(buffers, analyzed.Buffers())
	}
	n.TileBytes, n.SparseTileBytes = tileBytesPerNeuron*max(widest, inputs)*buffers, tileBytesPerNeuron*widest*buffers
	return n, chain.End()
}

// steps names a layer's operations besides its own product and activation, in their order.
func steps(l *layout.Layer, endsBlock bool) string {
	var names []string
	if l.Residual > 0 {
		names = append(names, "residual block begins")
	}
	before, _, after := l.Split()
	for _, op := range before {
		names = append(names, map[program.Kind]string{program.Normalize: "LayerNorm", program.Product: "scale and shift"}[op.Kind])
	}
	if endsBlock {
		names = append(names, "residual block ends")
	}
	for _, op := range after {
		if op.Kind == program.Softmax {
			names = append(names, map[arith.Formula]string{arith.Softmax: "softmax", arith.LogSoftmax: "log-softmax"}[op.Formula])
		}
	}
	return strings.Join(names, ", ")
}

// operations names a graph's operations in the order in which each first comes, with how often it does.
func operations(l *layout.Layer) string {
	var names []string
	counts := map[string]int{}
	for _, op := range l.Ops {
		name := op.Kind.String()
		switch {
		case op.Kind == program.Map || op.Kind == program.Reduce:
			name = op.Formula.String()
		case op.Kind == program.Product && op.Weights.Edges() == 0:
			name = "constant"
		}
		if counts[name]++; counts[name] == 1 {
			names = append(names, name)
		}
	}
	for i, name := range names {
		if counts[name] > 1 {
			names[i] = fmt.Sprint(name, " × ", counts[name])
		}
	}
	return "a graph of " + strings.Join(names, ", ")
}

func ofLayer(l *layout.Layer, endsBlock bool) Layer {
	caches := layout.HostCaches()
	kernels := layout.Kernels(l, func(m *layout.Matrix) []string { return m.CPUKernels(caches) })
	described := Layer{
		In: l.In, Out: l.Out, Cap: l.Cap(), Activation: l.Activation, Graph: l.Graph,
		Kernels: cmp.Or(strings.Join(kernels, "+"), "none"), Bytes: layout.CPUBytes(l, caches, valueBytes),
	}
	for _, m := range l.Matrices() {
		if described.Edges += m.Edges(); m.Edges() > 0 {
			described.Places += m.In * m.Out
		}
	}
	if l.Graph {
		described.Steps = operations(l)
	} else {
		described.Steps, described.Bias, described.BiasVaries = steps(l, endsBlock), l.Weights().BiasAt(0), math.IsNaN(l.Weights().SharedBias())
	}
	return described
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

package sparse

import (
	"errors"
	"fmt"

	"github.com/millrace-hpc/millrace/internal/program"
)

type operation = program.Op[*program.Matrix]

// GraphLayer returns a layer that is a graph of operations. It is for Millrace's own readers of
// models. A program has no need to call it, and the type of its argument may change in any release.
func GraphLayer(ops []program.Op[*program.Matrix]) *Layer {
	if len(ops) == 0 {
		return &Layer{}
	}
	return &Layer{In: ops[0].In, Out: ops[len(ops)-1].Out, Linear: true, graph: ops}
}

// IsGraph reports whether the layer is a graph of operations, which its fields don't describe.
func (l *Layer) IsGraph() bool { return l.graph != nil }

func (l *Layer) validateGraph() error {
	lists := len(l.Start) + len(l.Source) + len(l.Weight) + len(l.Bias) + len(l.Scale) + len(l.Shift)
	if lists > 0 || l.Cap != 0 || !l.Linear || l.LayerNorm || l.Residual != 0 || l.In != l.graph[0].In || l.Out != l.graph[len(l.graph)-1].Out {
		return errors.New("the layer is a graph of operations, and no field of it but Softmax may be changed")
	}
	if err := program.CheckGraph(l.graph, MaxWidth); err != nil {
		return err
	}
	for i, op := range l.graph {
		if m := op.Weights; m != nil {
			plain := Layer{In: m.In, Out: m.Out, Start: m.Start, Source: m.Source, Weight: m.Weight, Bias: m.Bias}
			if err := plain.Validate(); err != nil {
				return fmt.Errorf("operation %d: %w", i+1, err)
			}
		}
	}
	return l.validateActivation()
}

package sparse

import (
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/internal/program"
)

// Lower validates the layer, puts it through [Fuse], and returns the operations that
// Millrace's devices run for it. They share the layer's arrays. A program has no need to
// call it, and the type of the result may change in any release.
func (l *Layer) Lower() (*program.Layer[*program.Matrix], error) {
	if err := l.Validate(); err != nil {
		return nil, err
	}
	if !l.scalesInputs() || l.isFinished() {
		return l.operations(), nil
	}
	f := fusionOf(l)
	if f.overflows() {
		return nil, errOverflow
	}
	return f.finish().operations(), nil
}

// operations lowers a valid layer as it stands. It and steps alone know the order of a layer's steps.
func (l *Layer) operations() *program.Layer[*program.Matrix] {
	if l.graph == nil {
		return program.NewLayer(l.shape(), l.ActivationName(), slices.Concat(l.steps(), l.softmax(0))...)
	}
	ops := slices.Concat(l.graph, l.softmax(l.graph[len(l.graph)-1].Dst))
	return &program.Layer[*program.Matrix]{Shape: l.shape(), Ops: ops, Activation: l.ActivationName()}
}

// steps returns the operations up to the cap.
func (l *Layer) steps() (ops []operation) {
	if l.LayerNorm {
		ops = append(ops, operation{Kind: program.Normalize, P: l.Epsilon})
	}
	if l.scalesInputs() {
		scaling := Identity(l.In)
		for i := range scaling.Weight {
			scaling.Weight[i] = perNeuron(l.Scale, i, 1)
		}
		scaling.Bias = l.Shift
		ops = append(ops, operation{Kind: program.Product, Weights: scaling.matrix(), Lo: math.Inf(-1), Hi: math.Inf(1)})
	}
	if lo, hi := l.Bounds(); l.Activation == ReLU {
		ops = append(ops, operation{Kind: program.Product, Weights: l.matrix(), Lo: lo, Hi: hi})
	} else { // the cap must come after the activation
		ops = append(ops,
			operation{Kind: program.Product, Weights: l.matrix(), Lo: math.Inf(-1), Hi: math.Inf(1)},
			operation{Kind: program.Map, Formula: activations[l.Activation].formula, P: l.Slope, Q: hi})
	}
	return ops
}

// softmax returns the layer's softmax of a buffer, if it has one.
func (l *Layer) softmax(of program.Buffer) []operation {
	if l.Softmax == 0 {
		return nil
	}
	formula := [...]arith.Formula{Probabilities: arith.Softmax, LogProbabilities: arith.LogSoftmax}[l.Softmax]
	return []operation{{Kind: program.Softmax, Formula: formula, Src: of, Dst: of, In: l.Out, Out: l.Out}}
}

func (l *Layer) scalesInputs() bool { return len(l.Scale) > 0 || len(l.Shift) > 0 }

func (l *Layer) shape() program.Shape {
	return program.Shape{In: l.In, Out: l.Out, Residual: l.Residual, Graph: l.IsGraph()}
}

func (l *Layer) matrix() *program.Matrix {
	return &program.Matrix{In: l.In, Out: l.Out, Start: l.Start, Source: l.Source, Weight: l.Weight, Bias: l.Bias}
}

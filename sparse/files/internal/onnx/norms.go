package onnx

import (
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/sparse/files/internal/chain"
	"github.com/millrace-hpc/millrace/sparse/files/internal/dataflow"
)

// A moment is a stage on the way to a LayerNorm, which before opset 17 takes several nodes.
type moment struct {
	kind    momentKind
	of      *dataflow.Step
	epsilon float64
}

type momentKind int

const (
	centred   momentKind = iota // x - mean
	squared                     // centred²
	mean                        // of the whole row
	variance                    // the mean of squared, plus epsilon
	deviation                   // √variance
)

// recogniseNorm returns the result of the current node, marked as a moment if it is one. For the last node of a LayerNorm it returns one step.
func (g *graph) recogniseNorm(result *value) *value {
	in := func(i int, kind momentKind) *moment {
		if g.has(i) && g.input(i).moment != nil && g.input(i).moment.kind == kind {
			return g.input(i).moment
		}
		return nil
	}
	next := func(m *moment, kind momentKind, epsilon float64) *value {
		marked := *result
		if kind >= mean && g.width(result) == 1 || kind < mean && g.width(result) == m.of.Width {
			marked.moment = &moment{kind, m.of, m.epsilon + epsilon}
		}
		return &marked
	}
	switch op := g.node.operator(); {
	case result.flow == nil || result.isInteger():
	case op == "ReduceMean" && in(0, squared) != nil:
		return next(in(0, squared), variance, 0)
	case op == "ReduceMean":
		return next(&moment{of: g.step(g.input(0))}, mean, 0)
	case op == "Sub" && in(1, mean) != nil && g.input(0).flow != nil && g.step(g.input(0)) == in(1, mean).of:
		return next(in(1, mean), centred, 0)
	case op == "Pow" && in(0, centred) != nil && g.isScalar(g.input(1)) && g.scalar(g.input(1)) == 2,
		op == "Mul" && in(0, centred) != nil && in(1, centred) != nil && in(0, centred).of == in(1, centred).of:
		return next(in(0, centred), squared, 0)
	case op == "Add" && in(0, variance) != nil && g.isScalar(g.input(1)):
		return next(in(0, variance), variance, g.scalar(g.input(1)))
	case op == "Add" && in(1, variance) != nil && g.isScalar(g.input(0)):
		return next(in(1, variance), variance, g.scalar(g.input(0)))
	case op == "Sqrt" && in(0, variance) != nil:
		return next(in(0, variance), deviation, 0)
	case op == "Div" && in(0, centred) != nil && in(1, deviation) != nil:
		if by := in(1, deviation); by.of == in(0, centred).of && by.epsilon >= 0 && !math.IsInf(by.epsilon, 1) {
			return g.then(result, by.of.Normalise(by.epsilon))
		}
	}
	return result
}

func (g *graph) epsilon() float64 {
	g.ignore("stash_type")
	epsilon := g.single("epsilon", 1e-5)
	if !(epsilon >= 0) || math.IsInf(epsilon, 1) {
		g.refuse("has the epsilon %v", epsilon)
	}
	return epsilon
}

// overRMS divides x by its root mean square along some axes.
func (g *graph) overRMS(x *value, axes []int) *value {
	return g.div(x, g.sqrt(g.add(g.mean(g.mul(x, x), axes), num(g.epsilon()))))
}

// standardised gives x a mean of 0 and a variance of 1 along some axes, and then a scale and a shift.
func (g *graph) standardised(x *value, axes []int, scale, shift *value) *value {
	if g.isWholeRow(x, axes) && scale.flow == nil && shift.flow == nil {
		return g.then(x, g.step(x).Normalise(g.epsilon()).Affine(g.finite(g.perNeuron(scale, x.shape)), g.finite(g.perNeuron(shift, x.shape))))
	}
	return g.add(g.mul(g.overRMS(g.combine(arith.Subtract, x, g.mean(x, axes)), axes), scale), shift)
}

func layerNormalization(g *graph) *value {
	x, shift := g.input(0), num(0)
	if g.has(2) {
		shift = g.input(2)
	}
	return g.standardised(x, g.from(x, g.number("axis", -1)), g.input(1), shift)
}

func rmsNormalization(g *graph) *value {
	return g.mul(g.overRMS(g.input(0), g.from(g.input(0), g.number("axis", -1))), g.input(1))
}

// perChannel returns an input that has a value for each index along axis 1 of x.
func (g *graph) perChannel(i int, x *value) *value {
	return g.reshaped(g.constant(i), slices.Concat([]int{x.shape[g.axis(x, 1)]}, ones(len(x.shape)-2)))
}

func instanceNormalization(g *graph) *value {
	x := g.input(0)
	return g.standardised(x, g.from(x, 2), g.perChannel(1, x), g.perChannel(2, x))
}

// overNorm divides x by a norm, and leaves it as it is where that is zero.
func (g *graph) overNorm(x, norm *value) *value {
	return g.div(x, g.combine(arith.Add, norm, g.equal(norm, num(0))))
}

func lpNormalization(g *graph) *value {
	x := g.input(0)
	axes := []int{g.axis(x, g.number("axis", -1))}
	if g.number("p", 2) == 1 {
		return g.overNorm(x, g.l1(x, axes))
	}
	g.require("p", 2)
	return g.overNorm(x, g.l2(x, axes))
}

// requireInference refuses a node that is in training mode.
func (g *graph) requireInference(training bool) {
	if training || g.number("is_test", 1) == 0 {
		g.refuse("is in training mode; call model.eval() before exporting")
	}
}

func batchNormalization(g *graph) *value {
	g.ignore("momentum")
	g.require("spatial", 1)
	g.requireInference(g.number("training_mode", 0) != 0 || len(g.node.outputs) > 1)
	x := g.input(0)
	parameter := func(i int) []float64 { return g.finite(g.numbers(g.perChannel(i, x))) }
	scales, err := chain.NormScale(parameter(1), parameter(4), g.single("epsilon", 1e-5))
	if err != nil {
		g.refuse("cannot be run: %v", err)
	}
	mean, bias := g.perChannel(3, x), g.perChannel(2, x)
	scale := constantOf(scales, 0, mean.shape...)
	if x.flow == nil {
		return g.add(g.mul(g.sub(x, mean), scale), bias)
	}
	all := func(c *value) []float64 { return g.finite(g.numbers(g.expanded(c, x.shape))) }
	return g.then(x, g.step(x).BatchNorm(all(mean), all(scale), all(bias)))
}

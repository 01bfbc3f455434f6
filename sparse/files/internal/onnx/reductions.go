package onnx

import (
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files/internal/dataflow"
)

// reduce leaves one element along each of some axes, which the caller has checked.
func (g *graph) reduce(f arith.Formula, x *value, axes []int) *value {
	others, shape := slices.DeleteFunc(span(0, len(x.shape)), func(axis int) bool { return slices.Contains(axes, axis) }), slices.Clone(x.shape)
	for _, axis := range axes {
		shape[axis] = 1
	}
	runs := g.transposed(x, slices.Concat(others, axes))
	if flat := append(elementsAt(x.shape, others), count(elementsAt(x.shape, axes))); runs.flow == nil && runs.data.transposed {
		runs = g.reshaped(runs, flat)
	} else {
		runs = runs.as(flat)
	}
	return g.byGroups(dataflow.Op{Kind: program.Reduce, Formula: f}, 1, x.element, runs).as(shape)
}

func (g *graph) sum(x *value, axes []int) *value     { return g.reduce(arith.Sum, x, axes) }
func (g *graph) largest(x *value, axes []int) *value { return g.reduce(arith.Largest, x, axes) }

func (g *graph) least(x *value, axes []int) *value {
	return g.combine(arith.Subtract, num(0), g.largest(g.combine(arith.Subtract, num(0), x), axes))
}

func (g *graph) mean(x *value, axes []int) *value {
	return g.div(g.sum(x, axes), num(float64(count(elementsAt(x.shape, axes)))))
}

func (g *graph) sumSquares(x *value, axes []int) *value { return g.sum(g.mul(x, x), axes) }
func (g *graph) l1(x *value, axes []int) *value         { return g.sum(g.abs(x), axes) }
func (g *graph) l2(x *value, axes []int) *value         { return g.sqrt(g.sumSquares(x, axes)) }

// belowLargest returns x less its greatest element, so that no exponential overflows, and that element.
func (g *graph) belowLargest(x *value, axes []int) (below, largest *value) {
	largest = g.largest(x, axes)
	return g.combine(arith.Subtract, x, largest), largest
}

func (g *graph) logSumExp(x *value, axes []int) *value {
	below, largest := g.belowLargest(x, axes)
	return g.add(g.log(g.sum(g.exp(below), axes)), largest)
}

// reduction makes an operator of a function that reduces some axes.
func reduction(f func(g *graph, x *value, axes []int) *value) operator {
	return func(g *graph) *value {
		x, given := g.input(0), g.ints(g.argument("axes", 1))
		if g.number("noop_with_empty_axes", 0) == 0 && len(given) == 0 {
			given = span(0, len(x.shape))
		}
		axes := g.axes(x, given)
		y := f(g, x, axes)
		if g.number("keepdims", 1) != 0 {
			return y
		}
		kept := sizes(y.shape)
		for _, axis := range slices.Backward(axes) {
			kept = replaced(kept, axis)
		}
		return g.reshaped(y, kept)
	}
}

// isWholeRow reports whether some axes hold all of each row of a flow, so that a fused operation can work along them.
func (g *graph) isWholeRow(x *value, axes []int) bool {
	return x.flow != nil && count(elementsAt(x.shape, axes)) == g.width(x)
}

// from returns the axes of x from one on.
func (g *graph) from(x *value, given float64) []int {
	first := g.anyAxis(given, len(x.shape))
	return g.axes(x, span(first, len(x.shape)-first))
}

const probabilities, logProbabilities = sparse.Probabilities, sparse.LogProbabilities

func (g *graph) softmax(x *value, kind sparse.Softmax) *value {
	var axes []int
	if g.opset < 13 {
		axes = g.from(x, g.number("axis", 1))
	} else {
		axes = []int{g.axis(x, g.number("axis", -1))}
	}
	if g.isWholeRow(x, axes) {
		return g.then(x, g.step(x).Softmax(kind))
	}
	below, _ := g.belowLargest(x, axes)
	powers := g.exp(below)
	if kind == logProbabilities {
		return g.combine(arith.Subtract, below, g.log(g.sum(powers, axes)))
	}
	return g.div(powers, g.sum(powers, axes))
}

package onnx

import (
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/sparse/files/internal/dataflow"
)

// byGroups runs an operation on each run along the last axis of its operands, which are in the order that
// [dataflow.Apply] takes them. It gives n elements for each run.
func (g *graph) byGroups(op dataflow.Op, n, element int, operands ...*value) *value {
	last := len(operands[0].shape) - 1
	outer := replaced(operands[0].shape, last, 1)
	for _, x := range operands {
		if len(x.shape) != len(outer) || g.width(x) == 0 || !slices.Equal(sizes(x.shape[:last]), sizes(outer[:last])) {
			g.refuse("is given the shapes %s and %s, which are empty, or differ along another axis than its own", show(operands[0].shape), show(x.shape))
		}
		outer = g.common(outer, replaced(x.shape, g.axis(x, -1), 1))
	}
	shape := replaced(outer, last, n)
	op.Groups, op.Out = g.elementsIn(outer), g.elementsIn(shape)
	if slices.ContainsFunc(operands, func(x *value) bool { return x.flow != nil }) {
		var steps []*dataflow.Step
		for _, x := range operands {
			steps = append(steps, g.spread(x, replaced(outer, last, x.shape[last])))
		}
		g.repeats = g.repeats || op.Groups > 1
		return g.at(dataflow.Apply(op, steps...), shape, element)
	}

	g.spend(op.Out)
	read := g.numbers
	if op.Formula == arith.Product && op.Kind == program.Reduce { // of sizes, perhaps
		read = g.elements
	}
	op.Dst, op.Index = 1, program.Buffer(len(operands)-1)
	v := constantOf(program.ByGroups(&op, func(b program.Buffer) []float64 {
		return read(g.expanded(operands[b], replaced(outer, last, operands[b].shape[last])))
	}), element, shape...)
	v.data.counted = operands[0].data.counted
	return v
}

// best returns the indices of the k greatest or least elements along the last axis.
func (g *graph) best(x *value, k int, greatest bool) *value {
	if k < 1 || k > x.shape[len(x.shape)-1] {
		g.refuse("takes %d of %d elements", k, x.shape[len(x.shape)-1])
	}
	if !greatest {
		x = g.combine(arith.Subtract, num(0), x)
	}
	return g.byGroups(dataflow.Op{Kind: program.TopK}, k, int64Element, x)
}

func (g *graph) take(x, indices *value) *value {
	return g.byGroups(dataflow.Op{Kind: program.Take}, indices.shape[len(indices.shape)-1], x.element, x, indices)
}

func topK(g *graph) *value {
	g.ignore("sorted") // since any order will do without it
	axis := g.axis(g.input(0), g.number("axis", -1))
	x := g.swapped(g.input(0), axis)
	indices := g.best(x, g.whole([]float64{g.scalar(g.argument("k", 1))})[0], g.number("largest", 1) != 0)
	g.give(1, g.swapped(indices, axis))
	return g.swapped(g.take(x, indices), axis)
}

func (g *graph) argBest(greatest bool) *value {
	x := g.input(0)
	axis := g.axis(x, g.number("axis", 0))
	n, fromEnd := x.shape[axis], g.number("select_last_index", 0) != 0
	if g.spend(n); fromEnd {
		backward := span(0, n)
		slices.Reverse(backward)
		x = g.chosen(x, axis, backward)
	}
	index := g.swapped(g.best(g.swapped(x, axis), 1, greatest), axis)
	if fromEnd {
		index = g.sub(num(float64(n-1)), index)
	}
	if g.number("keepdims", 1) == 0 {
		index = g.reshaped(index, sizes(replaced(index.shape, axis)))
	}
	index.label = greatest && index.flow != nil && g.width(index) == 1
	return index
}

// alongAxis returns the node's inputs with its axis last, and that axis.
func (g *graph) alongAxis(inputs int) (all []*value, axis int) {
	for i := range inputs {
		axis = g.axis(g.input(i), g.number("axis", 0))
		all = append(all, g.swapped(g.input(i), axis))
	}
	return all, axis
}

func gatherElements(g *graph) *value {
	in, axis := g.alongAxis(2)
	return g.swapped(g.take(in[0], in[1]), axis)
}

func scatterElements(g *graph) *value {
	in, axis := g.alongAxis(3)
	data, indices, updates, reduction := in[0], in[1], in[2], g.text("reduction", "none")
	f, known := map[string]arith.Formula{"none": arith.Copy, "add": arith.Add, "mul": arith.Multiply, "max": arith.Maximum, "min": arith.Minimum}[reduction]
	if !known || !slices.Equal(sizes(indices.shape), sizes(updates.shape)) {
		g.refuse("has the reduction %.40q, and updates of shape %s for indices of shape %s", reduction, show(updates.shape), show(indices.shape))
	}
	return g.swapped(g.byGroups(dataflow.Op{Kind: program.Scatter, Formula: f}, data.shape[len(data.shape)-1], data.element, updates, data, indices), axis)
}

// gather picks from x along an axis. With indices that come from the rows, it looks them up in a table.
func (g *graph) gather(x, indices *value, given float64) *value {
	axis := g.axis(x, given)
	shape := replaced(x.shape, axis, indices.shape...)
	if indices.flow == nil {
		if slices.ContainsFunc(indices.shape, isRows) {
			g.refuse(usesRows)
		}
		var places []int
		for _, index := range g.numbers(indices) {
			places = append(places, g.anyAxis(index, x.shape[axis]))
		}
		return g.reshaped(g.chosen(x, axis, places), sizes(shape))
	}
	if x.flow != nil || count(x.shape[:axis]) != 1 || count(x.shape) < 0 {
		g.refuse("takes its indices from the rows, and can then only look them up along the first axis of a constant")
	}
	table := g.reshaped(x, []int{x.shape[axis], -1})
	return g.at(g.step(indices).LookUp(table.shape[0], table.shape[1], g.weights(table, 1, 1)), shape, x.element)
}

// matches compares each element with each of a list, along a new last axis.
func (g *graph) matches(x, list *value) *value {
	return g.equal(g.reshaped(x, append(sizes(x.shape), 1)), list)
}

func oneHot(g *graph) *value {
	depth, values := g.whole([]float64{math.Trunc(g.scalar(g.constant(1)))})[0], g.numbers(g.constant(2))
	if g.checkWidth(depth); len(values) != 2 {
		g.refuse("needs two values")
	}
	g.spend(depth)
	x, from := g.cast(g.input(0), int64Element), func(first int) *value { return constantOf(floatsOf(span(first, depth)), 0, depth) }
	hot := g.where(g.maximum(g.matches(x, from(0)), g.matches(x, from(-depth))), num(values[1]), num(values[0]))
	last := len(x.shape)
	return g.transposed(hot.typed(g.input(2).element), slices.Insert(span(0, last), g.anyAxis(g.number("axis", -1), last+1), last))
}

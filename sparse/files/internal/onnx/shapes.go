package onnx

import (
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/fileio/number"
)

func constantNode(g *graph) value {
	if t := g.attribute("value").tensor; t != nil {
		return g.constantFrom(t)
	}
	for _, name := range []string{"value_float", "value_int"} {
		if a := g.attribute(name); len(a.numbers) > 0 {
			return constantOf(a.numbers, a.integer)
		}
		if a := g.attribute(name + "s"); len(a.numbers) > 0 {
			return constantOf(a.numbers, a.integer, len(a.numbers))
		}
	}
	g.refuse("holds no dense numbers")
	return nil
}

func cast(g *graph) value {
	g.ignore("saturate", "round_mode") // which are for 8-bit floats
	return g.cast(int(g.number("to", 0)))
}

func castLike(g *graph) value {
	g.ignore("saturate", "round_mode")
	if c, ok := g.input(1).(*constant); !ok {
		g.flow(1)
	} else if c.integer {
		g.refuse("casts to integers")
	}
	const double = 11
	return g.cast(double)
}

// cast takes no notice of the size of a float, since the run has its own precision.
func (g *graph) cast(to int) value {
	switch v := g.input(0).(type) {
	case *label:
		return v
	case *constant:
		if wide := elementTypes[to] == (number.Type{Kind: number.Int, Size: 8}); isFloat(to) || v.integer && wide {
			c := *v
			c.integer = wide
			return &c
		}
	case *flow:
		if isFloat(to) && v.integer {
			return flowAt(v.base, v.shape)
		} else if isFloat(to) {
			return v
		}
	}
	g.refuse("casts to data type %d, and can only cast to a float", to)
	return nil
}

// reshaped gives the node's input the shape that change makes of its own. In both,
// the first side of a flow is anyRows. Elements keep their order, so no step is needed.
func (g *graph) reshaped(change func(shape []float64) []float64) value {
	switch v := g.input(0).(type) {
	case *label:
		g.ignore("axes", "axis")
		return v
	case *constant:
		shape := g.sides(change(floatsOf(v.shape)), count(v.shape))
		return constantOf(g.elements(v), v.integer, shape...)
	case *flow:
		shape := change(append([]float64{anyRows}, floatsOf(v.shape)...))
		// A model that was exported with no dynamic axis names its number of rows.
		if len(shape) == 0 || !math.IsNaN(shape[0]) && (shape[0] != -1 || slices.Contains(shape[1:], -1)) && shape[0] != float64(g.rows) {
			g.refuse("mixes the rows, which must stay on the first axis")
		}
		f := *v
		f.shape, f.settled = g.sides(shape[1:], v.base.width), g.settle(v)
		return &f
	}
	g.refuse("reshapes part of a norm")
	return nil
}

func floatsOf(shape []int) (sides []float64) {
	for _, side := range shape {
		sides = append(sides, float64(side))
	}
	return sides
}

// sides returns a shape of length elements, in which a side of -1 is what the others leave.
func (g *graph) sides(wanted []float64, length int) []int {
	shape, open := make([]int, len(wanted)), slices.Index(wanted, -1)
	for i, side := range wanted {
		if shape[i] = -1; side >= 0 && side <= float64(length) {
			shape[i] = int(side)
		}
	}
	if open >= 0 {
		shape[open] = 1
		shape[open] = length / max(count(shape), 1)
	}
	if count(shape) != length || len(shape) >= maxRank {
		g.refuse("gives the shape %.8v to %d elements, which would mix the rows or lose some", wanted[:min(len(wanted), maxRank)], length)
	}
	return shape
}

func reshape(g *graph) value {
	keepZeros := g.number("allowzero", 0) != 0
	return g.reshaped(func(shape []float64) []float64 {
		wanted := g.elements(g.constant(1))
		for i := range min(len(wanted), len(shape)) {
			if wanted[i] == 0 && !keepZeros {
				wanted[i] = shape[i]
			}
		}
		return wanted
	})
}

func flatten(g *graph) value {
	return g.reshaped(func(shape []float64) []float64 {
		at := len(shape)
		if axis := g.number("axis", 1); axis != float64(at) {
			at = g.axis(axis, len(shape))
		}
		if at == 0 || slices.ContainsFunc(shape[1:at], func(side float64) bool { return side != 1 }) {
			g.refuse("mixes the rows, which must stay on the first axis")
		}
		return []float64{shape[0], -1}
	})
}

func squeeze(g *graph) value {
	return g.reshaped(func(shape []float64) (kept []float64) {
		axes := g.axes(len(shape))
		for i, side := range shape {
			if len(axes) > 0 && !slices.Contains(axes, i) || len(axes) == 0 && side != 1 {
				kept = append(kept, side)
			} else if side != 1 {
				g.refuse("removes the axis %d, whose size is not 1", i)
			}
		}
		return kept
	})
}

func unsqueeze(g *graph) value {
	return g.reshaped(func(shape []float64) []float64 {
		added := len(g.attribute("axes").numbers)
		if g.has(1) {
			added = count(g.constant(1).shape)
		}
		for _, axis := range g.axes(len(shape) + min(added, maxRank)) {
			shape = slices.Insert(shape, min(axis, len(shape)), 1)
		}
		if slices.ContainsFunc(shape[min(1, len(shape)):], math.IsNaN) {
			g.refuse("moves the rows from the first axis")
		}
		return shape
	})
}

func shapeOf(g *graph) value {
	var shape []float64
	switch v := g.input(0).(type) {
	case *constant:
		shape = floatsOf(v.shape)
	case *flow:
		shape = append([]float64{anyRows}, floatsOf(v.shape)...)
	default:
		g.refuse("takes the shape of something other than rows or a constant")
	}
	bound := func(name string, otherwise int) int {
		at := g.number(name, float64(otherwise))
		if at < 0 {
			at += float64(len(shape))
		}
		if !(at > 0) {
			return 0
		}
		return int(min(at, float64(len(shape))))
	}
	start, end := bound("start", 0), bound("end", len(shape))
	return constantOf(shape[start:], true, max(end-start, 0))
}

// gather picks from a list, as x.size(0) does from a shape.
func gather(g *graph) value {
	g.require("axis", 0)
	list, indices := g.constant(0), g.constant(1)
	if len(list.shape) != 1 {
		g.refuse("can only pick from a list")
	}
	from := g.elements(list)
	return constantOf(mapped(g.elements(indices), func(at float64) float64 { return from[g.axis(at, len(from))] }), list.integer, indices.shape...)
}

func concat(g *graph) value {
	if _, ok := g.input(0).(*flow); ok {
		return g.bothClasses()
	}
	g.axis(g.number("axis", 0), 1)
	var all []float64
	for i := range g.node.inputs {
		if len(g.constant(i).shape) != 1 {
			g.refuse("can only join lists")
		}
		all = append(all, g.elements(g.constant(i))...)
	}
	return constantOf(all, g.constant(0).integer, len(all))
}

func transpose(g *graph) value {
	c, order := g.constant(0), g.attribute("perm").numbers
	if len(c.shape) != 2 || order != nil && !slices.Equal(order, []float64{1, 0}) {
		g.refuse("can only transpose a matrix of weights")
	}
	return c.transpose()
}

package onnx

import (
	"cmp"
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/sparse/files/internal/dataflow"
)

// reshaped gives x other sizes, of which one may be -1 for what the others leave. Elements keep their order, so no step is needed.
func (g *graph) reshaped(x *value, wanted []int) *value {
	shape, length := slices.Clone(wanted), count(sizes(x.shape))
	if open := slices.Index(shape, -1); open >= 0 {
		shape[open] = 1
		shape[open] = length / max(count(shape), 1)
	}
	if count(shape) != length || length < 0 {
		g.refuse("gives the shape %s other sizes, which would mix the rows or lose elements", show(x.shape))
	}
	if x.flow == nil && x.data.transposed && !slices.Equal(shape, x.shape) {
		x = constantOf(g.numbers(x), x.element, x.shape...)
	}
	long := slices.DeleteFunc(slices.Clone(x.shape), func(side int) bool { return side == 1 })
	switch {
	case !slices.ContainsFunc(long, isRows):
	case slices.Equal(sizes(long), slices.DeleteFunc(slices.Clone(shape), func(side int) bool { return side == 1 })):
		for axis, side := range shape {
			if side != 1 {
				shape[axis], long = long[0], long[1:]
			}
		}
	case rowsComeFirst(long):
		shape = g.marked(shape)
	default:
		g.refuse("reshapes %s, whose rows are not on its first axes, and so mixes them", show(x.shape))
	}
	return x.as(shape)
}

func reshape(g *graph) *value {
	x, wanted, keepZeros := g.input(0), g.whole(g.elements(g.argument("shape", 1))), g.number("allowzero", 0) != 0
	for axis, side := range sizes(x.shape) {
		if axis < len(wanted) && wanted[axis] == 0 && !keepZeros {
			wanted[axis] = side
		}
	}
	return g.reshaped(x, wanted)
}

func flatten(g *graph) *value {
	x := g.input(0)
	at := len(x.shape)
	if axis := g.number("axis", 1); axis != float64(at) {
		at = g.anyAxis(axis, at)
	}
	return g.reshaped(x, []int{count(sizes(x.shape[:at])), count(sizes(x.shape[at:]))})
}

func squeeze(g *graph) *value {
	x := g.input(0)
	axes := g.axes(x, g.ints(g.argument("axes", 1)))
	var kept []int
	for axis, side := range sizes(x.shape) {
		if len(axes) > 0 && !slices.Contains(axes, axis) || len(axes) == 0 && side != 1 {
			kept = append(kept, side)
		}
	}
	return g.reshaped(x, kept)
}

func unsqueeze(g *graph) *value {
	x, given := g.input(0), g.ints(g.argument("axes", 1))
	shape := sizes(x.shape)
	for _, axis := range g.axes(&value{shape: ones(len(shape) + min(len(given), maxRank))}, given) {
		shape = slices.Insert(shape, min(axis, len(shape)), 1)
	}
	return g.reshaped(x, shape)
}

// within returns an end of a slice of n elements, which counts from the back if it is negative.
func within(end, n, lo, hi int) int {
	if end < 0 {
		end += n
	}
	return min(max(end, lo), hi)
}

func shapeOf(g *graph) *value {
	all := sizes(g.input(0).shape)
	ends := g.whole([]float64{g.number("start", 0), g.number("end", maxRank)})
	start := within(ends[0], len(all), 0, len(all))
	v := constantOf(floatsOf(all[start:]), int64Element, within(ends[1], len(all), start, len(all))-start)
	v.data.counted = slices.ContainsFunc(g.input(0).shape, isRows)
	return v
}

// givenShape returns an input that is a shape.
func (g *graph) givenShape(i int) []int {
	shape := g.whole(g.elements(g.constant(i)))
	if count(shape) < 0 || len(shape) > maxRank {
		g.refuse("is given a shape that is damaged or far beyond the limits")
	}
	for axis, side := range shape {
		if g.input(i).data.counted && countsRows(float64(side)) {
			shape[axis] = -side
		}
	}
	return shape
}

// picked returns the elements at some places of a row of x.
func (g *graph) picked(x *value, shape, places []int) *value {
	if x.flow == nil {
		v := constantOf(elementsAt(g.elements(x), places), x.element, shape...)
		v.data.counted, v.data.name = x.data.counted, x.data.name
		return v
	}
	g.checkWidth(len(places))
	s := g.settle(x.flow).Pick(places)
	if s == x.flow.settled {
		return x.as(shape)
	}
	v := g.at(s, shape, x.element)
	if x.columns != nil {
		v.columns = elementsAt(x.columns, places)
	}
	return v
}

func elementsAt[E int | float64](from []E, places []int) []E {
	all := make([]E, len(places))
	for k, at := range places {
		all[k] = from[at]
	}
	return all
}

// moved gives x a new shape. An index along one of its axes leads to an axis of x, and to an index along that.
func (g *graph) moved(x *value, shape []int, from func(axis, index int) (int, int)) *value {
	g.spend(g.elementsIn(shape))
	own, places := g.inner(x.shape), make([]int, min(g.elementsIn(shape), 1))
	for axis, side := range g.inner(shape) {
		next := make([]int, 0, len(places)*side)
		for _, place := range places {
			for i := range side {
				source, index := from(axis, i)
				next = append(next, place+index*count(own[source+1:]))
			}
		}
		places = next
	}
	return g.picked(x, shape, places)
}

// chosen keeps some indices along an axis.
func (g *graph) chosen(x *value, axis int, indices []int) *value {
	return g.moved(x, replaced(x.shape, axis, len(indices)), func(along, i int) (int, int) {
		if along == axis {
			return along, indices[i]
		}
		return along, i
	})
}

// expanded broadcasts x to a shape. A constant may spell out the rows of a model that fixes their number, if they are all alike.
func (g *graph) expanded(x *value, shape []int) *value {
	if slices.Equal(x.shape, shape) {
		return x
	}
	x = g.reshaped(x, padded(sizes(x.shape), len(shape)))
	fits := len(x.shape) == len(shape)
	for axis := 0; fits && axis < len(shape); axis++ {
		switch own, side := x.shape[axis], shape[axis]; {
		case own == side || own == 1 && (x.flow == nil || !isRows(side)):
		case own == -side && !isRows(own) && x.flow == nil && x.data.uniform:
		case own == -side && !isRows(own) && x.flow == nil:
			first := g.chosen(x, axis, []int{0})
			x, fits = first, slices.Equal(g.elements(x), g.elements(g.expanded(first, x.shape)))
		default:
			fits = false
		}
	}
	switch {
	case !fits:
		g.refuse("broadcasts the shape %s to %s, which mixes the rows or is not the same for each row", show(x.shape), show(shape))
	case x.flow == nil && (x.data.uniform || g.isScalar(x)):
		only := g.elements(x.as(nil).stored())[0]
		fill := func(dst []float64, _ int) { each(dst, func(float64) float64 { return only }) }
		return &value{shape: shape, element: x.element, data: &constant{read: fill, uniform: true, counted: x.data.counted}}
	case g.width(x) == g.elementsIn(shape):
		return x.as(shape)
	}
	own := g.inner(x.shape)
	return g.moved(x, shape, func(axis, i int) (int, int) { return axis, i % own[axis] })
}

// transposed takes the axes of x in another order.
func (g *graph) transposed(x *value, order []int) *value {
	if !slices.Equal(slices.Sorted(slices.Values(order)), span(0, len(x.shape))) {
		g.refuse("has an order of axes that does not fit the shape %s", show(x.shape))
	}
	shape, inner := elementsAt(x.shape, order), g.inner(x.shape)
	keepsOrder := func(matters func(axis int) bool) bool {
		return slices.IsSorted(slices.DeleteFunc(slices.Clone(order), func(axis int) bool { return !matters(axis) }))
	}
	switch {
	case slices.IsSorted(order):
		return x
	case !keepsOrder(func(axis int) bool { return isRows(x.shape[axis]) }):
		g.refuse("changes the order of the rows in the shape %s", show(x.shape))
	case x.flow == nil && len(shape) == 2 && slices.Min(shape) > 1:
		flipped := x.as(shape).stored()
		flipped.data.transposed = !x.data.transposed
		return flipped
	case keepsOrder(func(axis int) bool { return inner[axis] != 1 }):
		return x.as(shape)
	}
	return g.moved(x, shape, func(axis, i int) (int, int) { return order[axis], i })
}

// swapped exchanges an axis with the last.
func (g *graph) swapped(x *value, axis int) *value {
	order := span(0, len(x.shape))
	order[axis], order[len(order)-1] = len(order)-1, axis
	return g.transposed(x, order)
}

func transpose(g *graph) *value {
	x, order := g.input(0), g.ints(g.list("perm"))
	if len(order) == 0 {
		order = span(0, len(x.shape))
		slices.Reverse(order)
	}
	return g.transposed(x, order)
}

func slice(g *graph) *value {
	x, starts, given := g.input(0), g.ints(g.argument("starts", 1)), g.argument("ends", 2)
	ends, axes, steps := g.whole(g.elements(given)), g.ints(g.argument("axes", 3)), g.ints(g.argument("steps", 4))
	if len(axes) == 0 {
		axes = span(0, len(starts))
	}
	if len(steps) == 0 {
		steps = ones(len(starts))
	}
	if len(ends) != len(starts) || len(axes) != len(starts) || len(steps) != len(starts) || slices.Contains(steps, 0) {
		g.refuse("has starts, ends, axes and steps that do not fit together")
	}
	for k, step := range steps {
		if side := x.shape[g.anyAxis(float64(axes[k]), len(x.shape))]; starts[k] == 0 && step == 1 && (ends[k] == max(side, -side) || ends[k] >= math.MaxInt32) {
			continue
		}
		axis := g.axis(x, float64(axes[k]))
		if given.data.counted && countsRows(float64(ends[k])) {
			g.refuse(usesRows)
		}
		n, back := x.shape[axis], min(cmp.Compare(step, 0), 0)
		g.spend(n)
		var indices []int
		for i, end := within(starts[k], n, 0, n+back), within(ends[k], n, back, n+back); cmp.Compare(end, i) == cmp.Compare(step, 0); i += step {
			indices = append(indices, i)
		}
		x = g.chosen(x, axis, indices)
	}
	return x
}

func split(g *graph) *value {
	g.ignore("num_outputs")
	x, lengths, parts := g.input(0), g.ints(g.argument("split", 1)), len(g.node.outputs)
	axis := g.axis(x, g.number("axis", 0))
	n, first := x.shape[axis], 0
	for i, usual := len(lengths), (n+parts-1)/parts; i < parts; i++ {
		lengths = append(lengths, min(usual, n-i*usual))
	}
	g.spend(n)
	for i, length := range lengths {
		if length < 0 || length > n-first {
			g.refuse("splits more than the %d elements that there are", n)
		}
		g.give(i, g.chosen(x, axis, span(first, length)))
		first += length
	}
	return g.values[g.node.outputs[0]]
}

func tile(g *graph) *value {
	x, times := g.input(0), g.ints(g.constant(1))
	for axis, n := range times {
		if n != 1 {
			side := x.shape[g.axis(x, float64(axis))]
			g.spend(side)
			g.spend(count([]int{side, n}))
			x = g.chosen(x, axis, slices.Repeat(span(0, side), n))
		}
	}
	return x
}

// concat joins values along an axis, which the caller has checked for the first.
func (g *graph) concat(parts []*value, axis int) *value {
	shape, length := replaced(parts[0].shape, axis, 1), 0
	for _, part := range parts {
		if len(part.shape) != len(shape) {
			g.refuse("joins the shapes %s and %s", show(parts[0].shape), show(part.shape))
		}
		shape = g.common(shape, replaced(part.shape, g.axis(part, float64(axis)), 1))
	}

	// The parts are laid end to end, and their runs are then interleaved.
	runs := max(count(g.inner(shape)[:axis]), 1)
	g.spend(runs)
	var steps []*dataflow.Step
	var numbers []float64
	var columns []int
	places, laid, counted := make([][]int, runs), 0, false
	hasFlows := slices.ContainsFunc(parts, func(v *value) bool { return v.flow != nil })
	for _, part := range parts {
		part = g.expanded(part, replaced(shape, axis, part.shape[axis]))
		width := g.width(part)
		switch g.spend(width); {
		case width == 0:
		case part.flow != nil:
			steps, columns = append(steps, g.settle(part.flow)), append(columns, part.columns...)
		case hasFlows:
			steps = append(steps, g.spread(part, part.shape))
		default:
			numbers, counted = append(numbers, g.elements(part)...), counted || part.data.counted
		}
		for run := range places {
			places[run] = append(places[run], span(laid+run*width/runs, width/runs)...)
		}
		laid, length = laid+width, length+part.shape[axis]
	}
	shape = replaced(shape, axis, length)
	all := constantOf(numbers, parts[0].element, shape...)
	if all.data.counted = counted; hasFlows {
		all = g.at(dataflow.Concat(steps...), shape, parts[0].element)
	}
	if len(columns) == laid {
		all.columns = columns
	}
	return g.picked(all, shape, slices.Concat(places...))
}

func pad(g *graph) *value {
	x, pads, axes, fill := g.input(0), g.ints(g.argument("pads", 1)), g.ints(g.argument("axes", 3)), num(g.number("value", 0))
	if len(axes) == 0 {
		axes = span(0, len(x.shape))
	}
	if g.has(2) {
		fill = num(g.scalar(g.constant(2)))
	}
	if g.text("mode", "constant") != "constant" || len(pads) != 2*len(axes) || slices.ContainsFunc(pads, func(n int) bool { return n < 0 }) {
		g.refuse("can only add a constant before and after an axis")
	}
	for k, given := range axes {
		if before, after := pads[k], pads[len(axes)+k]; before+after > 0 {
			axis := g.axis(x, float64(given))
			margin := func(n int) *value { return g.expanded(fill.typed(x.element), replaced(x.shape, axis, n)) }
			x = g.concat([]*value{margin(before), x, margin(after)}, axis)
		}
	}
	return x
}

package onnx

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/sparse/files/internal/dataflow"
)

// A value is the tensor that a name stands for. It has either data or a flow.
//
// A side of its shape is negative if that axis counts rows. No operator may work along such an axis, and
// data or a flow holds only one row's elements, in C order. If the negative sides come to k times the
// number of rows, as after x.view(-1, 4), the last of them also runs over k parts of each row.
type value struct {
	shape   []int
	element int // its data type, or 0 for a number that suits any
	data    *constant
	flow    *flow

	label   bool    // it is each row's best class, which a classifier gives beside its scores
	columns []int   // for a flow of texts: the input that each is from
	moment  *moment // is set on the way to a LayerNorm
}

// standIns are the sizes that dynamic axes are taken to have. They are primes, so that any number which is computed from them shows it.
var standIns = [...]int{10007, 10009, 10037}

// withRows returns what a number would be if each dynamic axis had another size.
func withRows(x, size float64) float64 {
	factor := 1.0
	for _, prime := range standIns {
		for x != 0 && math.Mod(x, float64(prime)) == 0 {
			x, factor = x/float64(prime), factor*size
		}
	}
	return x * factor
}

func countsRows(x float64) bool { return !math.IsNaN(x) && withRows(x, 1) != x }

func isRows(side int) bool { return side < 0 }

func (v *value) isInteger() bool { return v.element != 0 && !isFloat(v.element) }

// as returns the same elements with another shape.
func (v value) as(shape []int) *value {
	v.shape = shape
	return &v
}

// typed returns the same elements with another data type.
func (v value) typed(element int) *value {
	v.element = element
	return &v
}

// sizes returns a shape as ONNX has it.
func sizes(shape []int) []int {
	all := slices.Clone(shape)
	for axis, side := range all {
		all[axis] = max(side, -side)
	}
	return all
}

// marked returns sizes as a shape, in which as few leading axes as can do so count the rows.
func (g *graph) marked(sizes []int) []int {
	shape := slices.Clone(sizes)
	for axis, n := 0, 1; axis < len(shape) && n%g.rows != 0; axis++ {
		if n *= shape[axis]; shape[axis] > 1 {
			shape[axis] = -shape[axis]
		}
	}
	return shape
}

func withoutRows(shape []int) []int { return slices.DeleteFunc(slices.Clone(shape), isRows) }

func rowsComeFirst(shape []int) bool {
	within := slices.IndexFunc(shape, func(side int) bool { return side > 1 })
	return within < 0 || !slices.ContainsFunc(shape[within:], isRows)
}

// inner returns the shape of one row's elements.
func (g *graph) inner(shape []int) []int {
	inner, last := slices.Clone(shape), -1
	var rows []int
	for axis, side := range shape {
		if isRows(side) {
			inner[axis], last, rows = 1, axis, append(rows, -side)
		}
	}
	if n := count(rows); last >= 0 && (n < 0 || n%g.rows != 0) {
		g.refuse("gives the shape %s, which mixes the rows", show(shape))
	} else if last >= 0 {
		inner[last] = n / g.rows
	}
	return inner
}

// width returns the number of elements in one row.
func (g *graph) width(v *value) int { return g.elementsIn(v.shape) }

func (g *graph) elementsIn(shape []int) int {
	n := count(g.inner(shape))
	if n < 0 {
		g.refuse("gives a shape that is far beyond the limits")
	}
	return n
}

// show writes a shape for people.
func show(shape []int) string {
	var sides []string
	for _, side := range shape[:min(len(shape), 2*maxRank)] {
		if sides = append(sides, fmt.Sprint(side)); isRows(side) {
			sides[len(sides)-1] = "rows"
		}
	}
	return "[" + strings.Join(sides, ", ") + "]"
}

// padded returns a shape with ones before it, up to a rank.
func padded(shape []int, rank int) []int { return slices.Concat(ones(rank-len(shape)), shape) }

func ones(n int) []int { return slices.Repeat([]int{1}, max(n, 0)) }

// replaced returns a shape with some sides in place of one axis.
func replaced(shape []int, axis int, sides ...int) []int {
	return slices.Concat(shape[:axis], sides, shape[axis+1:])
}

// span returns n consecutive numbers.
func span(first, n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = first + i
	}
	return all
}

// common returns the shape to which two are broadcast.
func (g *graph) common(a, b []int) []int {
	shape := padded(a, len(b))
	for axis, side := range padded(b, len(a)) {
		switch own := shape[axis]; {
		case own == 1 || own == -side && isRows(side):
			shape[axis] = side
		case side != 1 && side != own && side != -own:
			g.refuse("joins the shapes %s and %s, which differ, or are not the same for each row", show(a), show(b))
		}
	}
	return shape
}

// anyAxis returns one of so many axes, counted from the first.
func (g *graph) anyAxis(axis float64, rank int) int {
	if !(axis >= float64(-rank) && axis < float64(rank)) {
		g.refuse("has the axis or index %v, and there are only %d", axis, rank)
	}
	return (int(axis) + rank) % rank
}

// axis returns an axis of x along which an operator may work.
func (g *graph) axis(x *value, given float64) int {
	axis := g.anyAxis(given, len(x.shape))
	if isRows(x.shape[axis]) {
		g.refuse("works along axis %d of the shape %s, and so mixes rows or positions; each row must be treated alone", axis, show(x.shape))
	}
	return axis
}

// axes is axis for several, which it sorts.
func (g *graph) axes(x *value, given []int) (axes []int) {
	for _, axis := range given {
		axes = append(axes, g.axis(x, float64(axis)))
	}
	slices.Sort(axes)
	return slices.Compact(axes)
}

// at returns the value that a step gives.
func (g *graph) at(s *dataflow.Step, shape []int, element int) *value {
	g.checkWidth(g.elementsIn(shape))
	g.spend(s.Width)
	return &value{shape: shape, element: element, flow: &flow{base: s, formula: identity, settled: s}}
}

// then returns a value like x, that a step gives.
func (g *graph) then(x *value, s *dataflow.Step) *value { return g.at(s, x.shape, x.element) }

// spread returns the step that gives a value, broadcast to a shape.
func (g *graph) spread(v *value, shape []int) *dataflow.Step {
	if v.flow != nil {
		return g.step(g.expanded(v, shape))
	}
	const exact = 1 << 24 // in float32
	g.checkWidth(g.elementsIn(shape))
	values := g.perNeuron(v, shape)
	if v.isInteger() && slices.ContainsFunc(values, func(x float64) bool { return math.Abs(x) >= exact }) {
		g.refuse("computes with an integer of %d or more, which a run could not tell from its neighbours", exact)
	}
	return dataflow.Constant(values, g.elementsIn(shape))
}

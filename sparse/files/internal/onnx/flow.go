package onnx

import (
	"math"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/sparse/files/internal/dataflow"
)

// A flow is what a step gives, and then a formula of each element. The formula may grow into an
// activation. If something needs its value before it has, it is run node by node, as it was written.
type flow struct {
	base    *dataflow.Step
	formula formula
	// shiftedFirst says that the formula has multiplied out a step such as (x - mean)·scale.
	shiftedFirst bool
	written      func() *dataflow.Step
	settled      *dataflow.Step // the step that gives the formula's value, once there is one
}

// with returns a value like x, that is a formula of what a step gives.
func (g *graph) with(x *value, base *dataflow.Step, f formula, written func() *dataflow.Step) *value {
	shiftedFirst := x.flow.shiftedFirst && base == x.flow.base
	return &value{shape: x.shape, element: x.element, flow: &flow{base: base, formula: f, shiftedFirst: shiftedFirst, written: written}}
}

// step returns the step that gives a flow's value.
func (g *graph) step(v *value) *dataflow.Step {
	if v.element == stringElement {
		g.refuse("is given text, or the name of a class, where it needs numbers")
	}
	return g.settle(v.flow)
}

func (g *graph) settle(f *flow) *dataflow.Step {
	if f.settled != nil {
		return f.settled
	}
	g.spend(f.base.Width)
	switch form, ok := f.formula.recognise(); {
	case !ok:
		f.settled = f.written()
	case form.name == "":
		f.settled = f.line(form.outer)
	default:
		f.settled = f.line(form.inner).Activate(form.name).Affine(form.outer[1:2], form.outer[:1])
	}
	return f.settled
}

// line returns a straight line of the base. If the model took away a large mean before it scaled, so does this.
func (f *flow) line(line cubic) *dataflow.Step {
	const large = 32
	shift, scale := line[0], line[1]
	mean := float64(float32(-shift / scale))
	if !f.shiftedFirst || math.Abs(shift) < large || !matrix.Finite(mean) {
		return f.base.Affine([]float64{scale}, []float64{shift})
	}
	rest := shift + float64(mean*scale) // The conversion forbids a fused multiply-add.
	return f.base.Affine(nil, []float64{-mean}).Affine([]float64{scale}, []float64{rest})
}

// over returns a flow as a formula of what a step gives, if it is one.
func (f *flow) over(s *dataflow.Step) (formula, bool) {
	if f.settled == s {
		return identity, true
	}
	return f.formula, f.base == s
}

// scaled returns x·scale + shift. Single numbers may yet prove part of an activation.
func (g *graph) scaled(x *value, scale, shift []float64) *value {
	written := func() *dataflow.Step { return g.step(x).Affine(scale, shift) }
	if len(scale) > 1 || len(shift) > 1 {
		return g.then(x, written())
	}
	f, _ := x.flow.formula.times(formula{plain: cubic{scale[0]}})
	f.plain[0] += shift[0]
	result := g.with(x, x.flow.base, f, written)
	result.flow.shiftedFirst = x.flow.shiftedFirst || x.flow.formula.plain[0] != 0 && scale[0] != 1
	return result
}

// joined returns op of two flows of one shape: a formula if both are formulas of the same step, and otherwise what was written.
func (g *graph) joined(a, b *value, op func(formula, formula) (formula, bool), written func() *dataflow.Step) *value {
	for _, base := range []*dataflow.Step{a.flow.base, b.flow.base} {
		x, xOK := a.flow.over(base)
		y, yOK := b.flow.over(base)
		if f, ok := op(x, y); ok && xOK && yOK {
			return g.with(a, base, f, written)
		}
	}
	return g.then(a, written())
}

// polynomial returns a flow as one of at most some degree, settling it if need be.
func (g *graph) polynomial(x *value, degree int) *value {
	if x.flow.formula.curve != "" || x.flow.formula.plain.degree() > degree {
		return g.then(x, g.step(x))
	}
	return x
}

// literalNodes returns the nodes whose results reach a comparison or a rounding, other than through a product. Their
// arithmetic is not rearranged, since the last bit matters there: 30/10 is 3, and 30·(1/10) may have the floor 2.
func literalNodes(order []*node) map[*node]bool {
	steep := strings.Fields(`Equal Less LessOrEqual Greater GreaterOrEqual Floor Ceil Round Sign ThresholdedRelu
		QuantizeLinear Binarizer Imputer OneHotEncoder LabelEncoder`)
	ends := strings.Fields("MatMul Gemm FusedGemm FusedMatMul Conv LinearClassifier LinearRegressor Shape ArgMax")
	literal, needed := map[*node]bool{}, map[string]bool{}
	for _, n := range slices.Backward(order) {
		to := n.attributes["to"]
		isSteep := slices.Contains(steep, n.op) || to != nil && len(to.numbers) == 1 && !isFloat(int(to.numbers[0]))
		if isSteep || !slices.Contains(ends, n.op) && slices.ContainsFunc(n.outputs, func(name string) bool { return needed[name] }) {
			literal[n] = true
			for _, name := range n.inputs {
				needed[name] = name != ""
			}
		}
	}
	return literal
}

package onnx

import (
	"math"
	"slices"
)

// constants applies an operation if both of the node's inputs are constants, and otherwise returns nil.
func (g *graph) constants(op func(x, y float64) float64) *constant {
	a, first := g.input(0).(*constant)
	b, second := g.input(1).(*constant)
	if !first || !second {
		return nil
	}
	if !a.integer || !b.integer {
		return g.combine(a, b, op)
	}
	// anyRows can stand only for the number of rows itself, and not for twice that.
	c := g.combine(a, b, func(x, y float64) float64 {
		result := op(x, y)
		for _, rows := range []float64{3, 5} {
			if math.IsNaN(result) && op(withRows(x, rows), withRows(y, rows)) != rows {
				g.refuse("computes with the number of rows, as a reshape that splits or joins rows does; each row must stay whole, on the first axis")
			}
		}
		return result
	})
	return constantOf(g.elements(c), true, c.shape...)
}

func withRows(side, rows float64) float64 {
	if math.IsNaN(side) {
		return rows
	}
	return side
}

// flowAndConstant returns the node's inputs if they are one of each, and whether the constant is first.
func (g *graph) flowAndConstant() (_ *flow, _ []float64, swapped bool) {
	for i := range 2 {
		if c, ok := g.input(1 - i).(*constant); ok {
			x := g.flow(i)
			return x, g.perNeuron(c, x.shape), i == 1
		}
	}
	return nil, nil, false
}

// with returns a flow like x, that is a formula of what a step gives.
func (g *graph) with(x *flow, base *step, f formula) *flow {
	return &flow{base: base, formula: f, shape: x.shape, node: g.node, shiftedFirst: x.shiftedFirst && base == x.base}
}

// scaled returns x·scale + shift. Single numbers may yet prove part of an activation.
func (g *graph) scaled(x *flow, scale, shift []float64) *flow {
	if len(scale) > 1 || len(shift) > 1 {
		return flowAt(g.affine(g.settle(x), scale, shift), x.shape)
	}
	f, _ := x.formula.times(formula{plain: cubic{scale[0]}})
	f.plain[0] += shift[0]
	result := g.with(x, x.base, f)
	result.shiftedFirst = x.shiftedFirst || x.formula.plain[0] != 0 && scale[0] != 1
	return result
}

var zero, one, minusOne = []float64{0}, []float64{1}, []float64{-1}

func mapped(values []float64, f func(float64) float64) []float64 {
	for k, x := range values {
		values[k] = f(x)
	}
	return values
}

// joined returns op of two flows if both are formulas of the same step, and otherwise nil.
func (g *graph) joined(a, b *flow, op func(formula, formula) (formula, bool)) *flow {
	if !slices.Equal(a.shape, b.shape) {
		g.refuse("joins rows of shape %v with rows of shape %v", a.shape, b.shape)
	}
	for _, base := range []*step{a.base, b.base} {
		x, xOK := a.over(base)
		y, yOK := b.over(base)
		if f, ok := op(x, y); ok && xOK && yOK {
			return g.with(a, base, f)
		}
	}
	return nil
}

// added returns a formula or else a residual block.
func (g *graph) added(a, b *flow) *flow {
	if f := g.joined(a, b, formula.plus); f != nil {
		return f
	}
	return flowAt(g.sum(g.settle(a), g.settle(b)), a.shape)
}

func add(g *graph) value {
	if c := g.constants(func(x, y float64) float64 { return x + y }); c != nil {
		return c
	}
	for i := range 2 {
		if m, ok := g.input(i).(*moment); ok && m.kind == variance {
			return m.next(variance, g.scalar(g.constant(1-i)))
		}
	}
	if x, c, _ := g.flowAndConstant(); x != nil {
		return g.scaled(x, one, c)
	}
	return g.added(g.flow(0), g.flow(1))
}

func sub(g *graph) value {
	if c := g.constants(func(x, y float64) float64 { return x - y }); c != nil {
		return c
	}
	if m, ok := g.input(1).(*moment); ok && m.kind == mean && m.of == g.settle(g.flow(0)) && slices.Equal(m.shape, g.flow(0).shape) {
		return m.next(centred, 0)
	}
	switch x, c, swapped := g.flowAndConstant(); {
	case swapped:
		return g.scaled(x, minusOne, c)
	case x != nil:
		return g.scaled(x, one, mapped(c, func(x float64) float64 { return -x }))
	}
	return g.added(g.flow(0), g.scaled(g.flow(1), minusOne, zero))
}

func neg(g *graph) value { return g.scaled(g.flow(0), minusOne, zero) }

func mul(g *graph) value {
	if c := g.constants(func(x, y float64) float64 { return x * y }); c != nil {
		return c
	}
	if a, b := g.moments(centred, centred); a != nil && b != nil {
		return a.next(squared, 0)
	}
	if x, c, _ := g.flowAndConstant(); x != nil {
		return g.scaled(x, c, zero)
	}
	f := g.joined(g.flow(0), g.flow(1), formula.times)
	if f == nil {
		g.refuse("multiplies two branches, as a gate does, and a network is one chain")
	}
	return f
}

func div(g *graph) value {
	if c := g.constants(func(x, y float64) float64 { return x / y }); c != nil {
		if c.integer {
			g.refuse("divides integers")
		}
		return c
	}
	if x, by := g.moments(centred, deviation); x != nil {
		return flowAt(g.normalise(x.of, by.epsilon), x.shape)
	}
	x := g.flow(0)
	by := g.perNeuron(g.constant(1), x.shape)
	if slices.Contains(by, 0) {
		g.refuse("divides by zero")
	}
	return g.scaled(x, mapped(by, func(x float64) float64 { return 1 / x }), zero)
}

func pow(g *graph) value {
	if c := g.constants(math.Pow); c != nil {
		return c
	}
	power := g.scalar(g.constant(1))
	if m, ok := g.input(0).(*moment); ok && m.kind == centred && power == 2 {
		return m.next(squared, 0)
	}
	if power != 2 && power != 3 {
		g.refuse("raises to the power %v, which is part of no activation or norm", power)
	}
	x := g.polynomial(1)
	f, _ := x.formula.times(x.formula)
	if power == 3 {
		f, _ = f.times(x.formula)
	}
	return g.with(x, x.base, f)
}

// polynomial returns the node's input as one of at most some degree, settling it if need be.
func (g *graph) polynomial(degree int) *flow {
	x := g.flow(0)
	if x.formula.curve != "" || x.formula.plain.degree() > degree {
		return flowAt(g.settle(x), x.shape)
	}
	return x
}

func (g *graph) curve(name string) value {
	x := g.polynomial(3)
	return g.with(x, x.base, formula{factor: cubic{1}, curve: name, argument: x.formula.plain})
}

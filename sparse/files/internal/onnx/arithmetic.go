package onnx

import (
	"cmp"
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/fileio/number"
	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/sparse/files/internal/dataflow"
)

// mapped applies a formula to each element.
func (g *graph) mapped(f arith.Formula, x *value, p float64) *value {
	if x.flow != nil {
		return g.then(x, g.step(x).Map(f, g.finite([]float64{p})[0]))
	}
	formula := arith.Func[float64](f)
	return g.folded(x, num(0), func(x, _ float64) float64 { return formula(x, 0, p, math.Inf(1)) })
}

// combine applies a formula to each pair of elements, just as it is written. a is the formula's y, and b its x.
func (g *graph) combine(f arith.Formula, a, b *value) *value {
	if a.flow == nil && b.flow == nil {
		formula := arith.Func[float64](f)
		return g.folded(a, b, func(y, x float64) float64 { return formula(x, y, 0, 0) })
	}
	shape := g.common(a.shape, b.shape)
	return g.at(dataflow.Combine(f, g.spread(a, shape), g.spread(b, shape)), shape, cmp.Or(a.element, b.element))
}

var zero, one, minusOne = []float64{0}, []float64{1}, []float64{-1}

// arithmetic is combine for Add, Subtract, Multiply and Divide. It keeps flows as formulas, scales and shifts where it can.
func (g *graph) arithmetic(f arith.Formula, a, b *value) *value {
	if a.isInteger() || b.isInteger() {
		return g.onIntegers(f, a, b)
	}
	if a.flow == nil && b.flow == nil || g.literal[g.node] || f == arith.Divide && b.flow != nil {
		return g.combine(f, a, b)
	}
	shape := g.common(a.shape, b.shape)
	if a.flow != nil && b.flow != nil {
		a, b = g.expanded(a, shape), g.expanded(b, shape)
		op := formula.times
		if f == arith.Subtract {
			f, b = arith.Add, g.scaled(b, minusOne, zero)
		}
		if f == arith.Add {
			op = formula.plus
		}
		return g.joined(a, b, op, func() *dataflow.Step { return dataflow.Combine(f, g.step(a), g.step(b)) })
	}

	swapped := a.flow == nil
	if swapped {
		a, b = b, a
	}
	x, c := g.expanded(a, shape), g.finite(g.perNeuron(b, shape))
	switch {
	case f == arith.Add:
		return g.scaled(x, one, c)
	case f == arith.Multiply:
		return g.scaled(x, c, zero)
	case swapped:
		return g.scaled(x, minusOne, c)
	case f == arith.Subtract:
		return g.scaled(x, one, each(c, func(x float64) float64 { return -x }))
	case slices.Contains(c, 0):
		g.refuse("divides by zero")
	}
	return g.scaled(x, each(c, func(x float64) float64 { return 1 / x }), zero)
}

func each(values []float64, f func(float64) float64) []float64 {
	for k, x := range values {
		values[k] = f(x)
	}
	return values
}

// onIntegers refuses what floats would not compute alike: a sum that may wrap around, or a quotient of ids that have been rounded.
func (g *graph) onIntegers(f arith.Formula, a, b *value) *value {
	isConstant := a.flow == nil && b.flow == nil
	switch {
	case elementTypes[cmp.Or(a.element, b.element)].Size < 4:
		g.refuse("computes with integers of under 32 bits, which wrap around; cast them to floats first")
	case f == arith.Divide && isConstant:
		return g.folded(a, b, func(x, y float64) float64 { return math.Trunc(x / y) })
	case f == arith.Divide:
		g.refuse("divides integers, and a run holds them as floats; divide them before they are given to the model")
	}
	return g.combine(f, a, b)
}

func (g *graph) add(a, b *value) *value { return g.arithmetic(arith.Add, a, b) }
func (g *graph) sub(a, b *value) *value { return g.arithmetic(arith.Subtract, a, b) }
func (g *graph) mul(a, b *value) *value { return g.arithmetic(arith.Multiply, a, b) }
func (g *graph) div(a, b *value) *value { return g.arithmetic(arith.Divide, a, b) }
func (g *graph) neg(x *value) *value    { return g.mul(x, num(-1)) }

func (g *graph) maximum(a, b *value) *value { return g.combine(arith.Maximum, a, b) }
func (g *graph) minimum(a, b *value) *value { return g.combine(arith.Minimum, a, b) }

func (g *graph) pow(x, power *value) *value {
	const mostMultiplied = 64
	switch {
	case x.flow == nil && power.flow == nil && !x.isInteger():
		return g.folded(x, power, math.Pow)
	case x.isInteger():
		g.refuse("raises integers to a power; cast them to floats first")
	case !g.isScalar(power):
		return g.anyPower(x, power.typed(x.element))
	}
	x = g.polynomial(x.as(padded(x.shape, len(power.shape))), 1)
	switch p := g.scalar(power); {
	case p == 0.5:
		return g.sqrt(x)
	case p < 0:
		return g.div(num(1), g.pow(x, num(-p)))
	case p != math.Trunc(p):
		return g.exp(g.mul(g.log(x), num(p)))
	case p == 0 || p > mostMultiplied:
		return g.anyPower(x, num(p))
	case p == 1:
		return x
	case int(p)%2 == 1:
		return g.mul(g.pow(x, num(p-1)), x)
	default:
		root := g.pow(x, num(p/2))
		return g.mul(root, root)
	}
}

// anyPower is exp(p·log|x|), with the sign of a negative x if p is odd, and NaN if p is then no whole number.
func (g *graph) anyPower(x, p *value) *value {
	isWhole := func(v *value) *value { return g.equal(g.floor(v), v) }
	size := g.where(g.equal(p, num(0)), num(1), g.exp(g.combine(arith.Multiply, g.log(g.abs(x)), p)))
	sign := g.where(isWhole(g.mul(p, num(0.5))), num(1), g.where(isWhole(p), num(-1), num(math.NaN())))
	return g.combine(arith.Multiply, size, g.where(g.less(x, num(0)), sign, num(1))).typed(x.element)
}

func (g *graph) sqrt(x *value) *value { return g.mapped(arith.Sqrt, x, 0) }
func (g *graph) exp(x *value) *value  { return g.mapped(arith.Exp, x, 0) }
func (g *graph) abs(x *value) *value  { return g.mapped(arith.Abs, x, 0) }

func (g *graph) log(x *value) *value {
	if x.flow != nil && g.step(x).Logits() != nil {
		return g.then(x, g.step(x).Logits().Softmax(logProbabilities))
	}
	return g.mapped(arith.Ln, x, 0)
}

func (g *graph) floor(x *value) *value { return g.mapped(arith.Floor, x, 0) }
func (g *graph) ceil(x *value) *value  { return g.neg(g.floor(g.neg(x))) }

func (g *graph) mod(a, b *value) *value {
	if a.flow != nil || b.flow != nil {
		g.refuse("takes a remainder, for which a run's floats may lack the digits; take it before the values are given to the model")
	}
	followsDivisor := g.number("fmod", 0) == 0
	return g.folded(a, b, func(x, y float64) float64 {
		if rest := math.Mod(x, y); !followsDivisor || rest*y >= 0 {
			return rest
		}
		return math.Mod(x, y) + y
	})
}

// A truth is 0 or 1.

func (g *graph) less(a, b *value) *value { return g.combine(arith.Less, a, b).typed(boolElement) }

func (g *graph) equal(a, b *value) *value {
	a, b, _ = g.asNumbers(a, b)
	return g.combine(arith.Equal, a, b).typed(boolElement)
}

func (g *graph) atMost(a, b *value) *value { return g.maximum(g.less(a, b), g.equal(a, b)) }

func (g *graph) not(x *value) *value {
	if x.flow == nil {
		return g.equal(x, num(0))
	}
	return g.then(x, g.step(x).Not())
}

func (g *graph) isNaN(x *value) *value { return g.not(g.equal(x, x)) }

func (g *graph) sign(x *value) *value {
	return g.combine(arith.Subtract, g.less(num(0), x), g.less(x, num(0))).typed(x.element)
}

// where lets no infinity or NaN through from the side that is not chosen.
func (g *graph) where(truth, yes, no *value) *value {
	yes, no, columns := g.asNumbers(yes, no)
	chosen := g.combine(arith.Add, g.combine(arith.Mask, yes, truth), g.combine(arith.Mask, no, g.not(truth)))
	if chosen.element = cmp.Or(yes.element, no.element); columns != nil && len(columns) == g.width(chosen) {
		chosen.element, chosen.columns = stringElement, columns
	} else if columns != nil {
		g.refuse("broadcasts a column of text")
	}
	return chosen
}

// cast takes no notice of the size of a float, since the run has its own precision.
func (g *graph) cast(x *value, to int) *value {
	g.ignore("saturate", "round_mode") // which are for 8-bit floats
	from, into := elementTypes[x.element], elementTypes[to]
	switch {
	case to == x.element || x.label && (x.element == stringElement || !into.Known()):
		return x
	case !from.Known() || !into.Known():
	case to == boolElement:
		return g.not(g.equal(x, num(0)))
	case isFloat(to) || x.element == boolElement || x.label:
		return x.typed(to)
	case into.Kind != number.Int || into.Size < 4:
	case x.isInteger():
		return x.typed(to)
	default:
		return g.combine(arith.Multiply, g.floor(g.abs(x)), g.sign(x)).typed(to)
	}
	g.refuse("casts from data type %d to %d, and can only cast numbers to floats, booleans, int32 and int64", x.element, to)
	return nil
}

// quantisation returns the scale and the zero point of a tensor, each along its axis.
func (g *graph) quantisation(x *value) (scale, zeroPoint *value) {
	g.require("block_size", 0)
	along := func(c *value) *value {
		if axis := g.number("axis", 1); !g.isScalar(c) {
			return g.reshaped(c, slices.Concat([]int{g.width(c)}, ones(len(x.shape)-1-g.axis(x, axis)))).typed(floatElement)
		}
		return g.reshaped(c, nil).typed(floatElement)
	}
	if g.has(2) {
		return along(g.constant(1)), along(g.constant(2))
	}
	return along(g.constant(1)), num(0)
}

func dequantize(g *graph) *value {
	x := g.input(0).typed(floatElement)
	scale, zeroPoint := g.quantisation(x)
	if !slices.ContainsFunc(g.numbers(zeroPoint), func(z float64) bool { return z != 0 }) {
		return g.mul(x, scale)
	}
	return g.mul(g.combine(arith.Subtract, x, zeroPoint), scale)
}

func quantize(g *graph) *value {
	g.ignore("saturate")
	x, to := g.input(0).typed(floatElement), cmp.Or(int(g.number("output_dtype", 0)), uint8Element)
	if g.has(2) {
		to = g.input(2).element
	}
	if isFloat(to) || !elementTypes[to].Known() {
		g.refuse("quantises to data type %d", to)
	}
	lo, levels := 0.0, math.Ldexp(1, 8*elementTypes[to].Size)
	if elementTypes[to].Kind == number.Int {
		lo = -levels / 2
	}
	scale, zeroPoint := g.quantisation(x)
	level := g.add(g.mapped(arith.Round, g.div(x, scale), 0), zeroPoint)
	return g.minimum(g.maximum(level, num(lo)), num(lo+levels-1)).typed(to)
}

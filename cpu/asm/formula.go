package main

import "math"

// This file is the one definition of every step of a layer besides its product.
// The assembly, the Go and the CUDA are all written from it, and so give the same
// bits. Checkpoints rely on those bits, so a released formula must not change.

// A formula gives a neuron's new value from these inputs.
var (
	inX = &expr{name: "x"} // the source's value
	inY = &expr{name: "y"} // the destination's value so far
	inP = &expr{name: "p"} // p and q are the same for all the neurons of a row
	inQ = &expr{name: "q"}
)

// A form says what a formula is applied to.
type form int

const (
	activation form = iota // each neuron, with constants for p and q
	mapped                 // each neuron
	lengthy                // each neuron, with assembly that is not unrolled
	reduced                // each neuron in turn, with neuron j feeding partial result j mod partials
	scalar                 // one number a row, so it needs no assembly
)

type formula struct {
	name, doc string
	form      form
	result    *expr
}

func (f formula) maps() bool { return f.form != reduced && f.form != scalar }

// formulas lists them in the order of their numbers. A digest holds an
// activation's number, so a new formula goes at the end.
func formulas(p precision) []formula {
	// Adding zero turns -0 into 0.
	capped := func(a *expr) *expr { return add(atMost(a, inQ), constant(0)) }
	centred := sub(inX, inP)
	zero, one := constant(0), constant(1)
	maximum, nearest := ifEqual(inY, inY, atLeast(inX, inY), inY), p.round(inX)
	return []formula{
		{"Add", "y + x", mapped, add(inY, inX)},
		{"LeakyReLU", "the activation of x with slope p, capped at q", activation, capped(ifLess(inX, constant(0), mul(inX, inP), inX))},
		{"GELU", "the activation of x, capped at q", activation, capped(p.gelu(inX))},
		{"GELUTanh", "the activation of x, capped at q", activation, capped(p.geluTanh(inX))},
		{"SiLU", "the activation of x, capped at q", activation, capped(mul(inX, p.sigmoid(inX)))},
		{"Tanh", "the activation of x, capped at q", activation, capped(p.tanh(inX))},
		{"Sigmoid", "the activation of x, capped at q", activation, capped(p.sigmoid(inX))},
		{"Standardize", "(x - p)·q", mapped, mul(centred, inQ)},
		{"Softmax", "exp(x - p)/q, for x ≤ p", mapped, div(p.exp(centred), inQ)},
		{"LogSoftmax", "(x - p) - q", mapped, sub(centred, inQ)},
		{"Sum", "y + x", reduced, add(inY, inX)},
		{"SumSquares", "y + (x - p)²", reduced, fma(centred, centred, inY)},
		{"SumExp", "y + exp(x - p), for x ≤ p", reduced, add(p.exp(centred), inY)},
		{"Greatest", "the greater of x and y", reduced, atLeast(inX, inY)},
		{"Log", "log(x), for 1 ≤ x < 2³¹", scalar, p.log(inX, zero, 16)},
		{"Copy", "x", mapped, add(inX, zero)},
		{"Subtract", "y - x", mapped, sub(inY, inX)},
		{"Multiply", "y·x", mapped, mul(inY, inX)},
		{"Divide", "y/x", mapped, div(inY, inX)},
		{"Maximum", "the greater of x and y, or a NaN if either is", mapped, maximum},
		{"Minimum", "the lesser of x and y, or a NaN if either is", mapped, ifEqual(inY, inY, atMost(inX, inY), inY)},
		{"Less", "1 if y < x, and otherwise 0", mapped, ifLess(inY, inX, one, zero)},
		{"Equal", "1 if y = x, and otherwise 0", mapped, ifEqual(inY, inX, one, zero)},
		{"Mask", "0 if x is 0, and otherwise y", mapped, ifEqual(inX, zero, zero, inY)},
		{"AddScaled", "y + x·p, rounded twice", mapped, add(inY, mul(inX, inP))},
		{"Abs", "|x|", mapped, sub(zero, negAbs(inX))},
		{"Sqrt", "√x", mapped, sqrt(inX)},
		{"Round", "the whole number nearest x, or the even one of two", mapped, nearest},
		{"Floor", "the greatest whole number that is at most x", mapped, ifLess(inX, nearest, sub(nearest, one), nearest)},
		{"ELU", "x, or p·(exp(x) - 1) if x is negative", mapped, ifLess(inX, zero, mul(p.expMinusOne(negAbs(inX)), inP), inX)},
		{"Exp", "exp(x)", lengthy, p.anyExp(inX)},
		{"Ln", "log(x)", lengthy, p.anyLog(inX)},
		{"Softplus", "log(1 + exp(x))", lengthy, p.softplus(inX)},
		{"Erf", "erf(x)", lengthy, p.erf(inX)},
		{"Sin", "sin(x + p·π), for p of 0 or ½; a NaN if x is huge", lengthy, p.sin(inX, inP)},
		{"Largest", "the greater of x and y, or a NaN if either is", reduced, maximum},
		{"Product", "y·x", reduced, mul(inY, inX)},
	}
}

// rounder returns a number so large that adding it rounds to a whole number n, and
// leaves the exponent field of 2ⁿ in the lowest bits. The least n, -bias, gives zero.
func (p precision) rounder() *expr { return constant(math.Ldexp(1.5, p.fraction) + p.bias) }

// expParts splits exp(x), for x ≤ 0, into scale·(1 + rest), where scale is a power of two.
// The scale is zero, and never subnormal, for an x that is too low.
func (p precision) expParts(x *expr) (scale, rest *expr) {
	// ln 2 is taken in two parts, of which the first has few bits, so n times it is exact.
	const ln2High, ln2High64 = 0x1.62e4p-1, 0x1.62e42feep-1
	high, low, degree := ln2High, math.Ln2-ln2High, 7
	if p.bytes == 8 {
		high, low, degree = ln2High64, math.Ln2-ln2High64, 13
	}
	x = atLeast(x, constant(-p.bias*math.Ln2))
	rounded := fma(x, constant(math.Log2E), p.rounder())
	n := sub(rounded, p.rounder())
	r := fma(n, constant(-low), fma(n, constant(-high), x))

	taylor := []float64{1} // of (exp(r) - 1)/r
	for k, factorial := 2, 1.0; k <= degree; k++ {
		factorial *= float64(k)
		taylor = append(taylor, 1/factorial)
	}
	return pow2(rounded), mul(polynomial(r, taylor...), r)
}

func (p precision) exp(x *expr) *expr {
	scale, rest := p.expParts(x)
	return fma(rest, scale, scale)
}

// expMinusOne is for x ≤ 0.
func (p precision) expMinusOne(x *expr) *expr {
	scale, rest := p.expParts(x)
	return fma(rest, scale, sub(scale, constant(1)))
}

// sigmoid takes exp of -|x| alone, which can't overflow.
func (p precision) sigmoid(x *expr) *expr {
	e := p.exp(negAbs(x))
	return div(ifLess(x, constant(0), e, constant(1)), add(e, constant(1)))
}

// tanh works from exp(-2|x|) - 1, which keeps its digits near zero.
func (p precision) tanh(x *expr) *expr {
	m := p.expMinusOne(mul(negAbs(x), constant(2)))
	return div(ifLess(x, constant(0), m, sub(constant(0), m)), add(m, constant(2)))
}

// geluTanh uses that (1 + tanh(u))/2 is the sigmoid of 2u.
func (p precision) geluTanh(x *expr) *expr {
	const c = 2 * math.Sqrt2 / math.SqrtPi
	return mul(x, p.sigmoid(mul(polynomial(mul(x, x), c, 0.044715*c), x)))
}

// gelu is max(x, 0) + b·Φ(b), where b is -|x| and Φ is the normal distribution
// function. b is held at the point where the computed Φ has become zero.
func (p precision) gelu(x *expr) *expr {
	if p.bytes == 8 {
		b := atLeast(negAbs(x), constant(-40))
		bell := mul(p.exp(mul(mul(b, constant(-0.5)), b)), b)
		return fma(bell, normalRatio(b), atLeast(x, constant(0)))
	}
	// Two minimax polynomials, for log₂ Φ(b) and for 2ᶠ with |f| ≤ ½, need no division.
	// The first is weighted by its effect on the result. Each is out by about 1e-7.
	b := atLeast(negAbs(x), constant(-13.5))
	log := polynomial(b, -1, 1.15112768, -0.45900183, 0.0531052115, 0.00788567233, 0.000711011436, 2.65733288e-05)
	rounded := add(log, p.rounder())
	f := sub(log, sub(rounded, p.rounder()))
	power := polynomial(f, 1, 0.693146978, 0.24022242, 0.0555073375, 0.00967151668, 0.00132647388)
	return fma(mul(pow2(rounded), b), power, atLeast(x, constant(0)))
}

// normalRatio is Φ(b)·exp(b²/2) for b ≤ 0, which is smooth in s. The coefficients are a
// least-squares fit, weighted by their effect on GELU, which is out by under 1e-16.
func normalRatio(b *expr) *expr {
	s := div(b, sub(b, constant(4)))
	return mul(polynomial(s, 0.5, -1.0957691216056917, 1.308461756780989, -0.7980760128678784, 0.07384890175544631,
		0.17900858513411155, -0.03008367046179153, -0.05442657718831086, -0.0007303042853462319, 0.018649647555791585,
		0.003138774369096698, 0.0026789487564272247, -0.012311537337811191, 0.005376204617308291), sub(constant(1), s))
}

// log returns log(x) + halvings·log(2). It halves x, by up to most times at once, until x
// lies within a factor √2 of 1. There log(x) is the fast series of 2·atanh((x - 1)/(x + 1)).
func (p precision) log(x, halvings *expr, most int) *expr {
	for n := most; n > 0; n /= 2 {
		limit := constant(math.Ldexp(1/math.Sqrt2, n))
		halvings = add(halvings, ifLess(x, limit, constant(0), constant(float64(n))))
		x = ifLess(x, limit, x, mul(x, constant(math.Ldexp(1, -n))))
	}
	return fma(halvings, constant(math.Ln2), twiceAtanh(div(sub(x, constant(1)), add(x, constant(1))), 1+5*p.bytes/4))
}

func twiceAtanh(z *expr, terms int) *expr {
	series := make([]float64, terms)
	for k := range series {
		series[k] = 2 / float64(2*k+1)
	}
	return mul(polynomial(mul(z, z), series...), z)
}

package main

import "math"

// These are the elementary functions that a model may apply to any number.

// round works on -|x|. From 2^fraction on, every number is whole already.
func (p precision) round(x *expr) *expr {
	below, shift := negAbs(x), constant(-math.Ldexp(1, p.fraction))
	whole := ifLess(below, shift, below, sub(add(below, shift), shift))
	return ifLess(x, constant(0), whole, sub(constant(0), whole))
}

// anyExp squares exp(x/2), and so overflows and underflows where it should.
func (p precision) anyExp(x *expr) *expr {
	root := p.exp(atMost(mul(x, constant(0.5)), constant(0.6*p.bias*math.Ln2)))
	return mul(root, root)
}

// anyLog first doubles a small x until it is no less than 1/√2.
func (p precision) anyLog(x *expr) *expr {
	half := (int(p.bias) + 1) / 2 // of the exponents above zero
	scaled, halvings := x, constant(0)
	for _, step := range []struct {
		below float64
		by    int
	}{{math.Ldexp(1, 1-half), half * 3 / 2}, {1 / math.Sqrt2, half}} {
		limit := constant(step.below)
		halvings = sub(halvings, ifLess(scaled, limit, constant(float64(step.by)), constant(0)))
		scaled = ifLess(scaled, limit, mul(scaled, constant(math.Ldexp(1, step.by))), scaled)
	}
	// -1/√x is minus infinity for zero, and a NaN below that. x - x is zero unless x is infinite.
	finite := ifEqual(sub(x, x), constant(0), p.log(scaled, halvings, half), x)
	return ifLess(constant(0), x, finite, div(constant(-1), sqrt(add(x, constant(0)))))
}

// softplus is max(x, 0) + log(1 + e), where e is exp(-|x|). That logarithm is 2·atanh(e/(2 + e)).
func (p precision) softplus(x *expr) *expr {
	e := p.exp(negAbs(x))
	return add(twiceAtanh(div(e, add(e, constant(2))), 2*p.bytes+1), atLeast(x, constant(0)))
}

// erf takes its Taylor series near zero, and is ±(2Φ(-|x|·√2) - 1) elsewhere.
func (p precision) erf(x *expr) *expr {
	series, term := make([]float64, 1+3*p.bytes/2), 2/math.SqrtPi
	for k := range series {
		series[k], term = term/float64(2*k+1), -term/float64(k+1)
	}
	below := atLeast(negAbs(x), constant(-7))
	tail := mul(p.exp(negAbs(mul(below, below))), normalRatio(mul(below, constant(math.Sqrt2))))
	far := fma(tail, constant(2), constant(-1))
	return ifLess(constant(-0.5), below, mul(polynomial(mul(x, x), series...), x), ifLess(x, constant(0), far, sub(constant(0), far)))
}

// sin returns the sine of x + phase·π, which is ± that of what is left after n whole half-turns.
// Where x is too large for n to be found, it returns a NaN.
func (p precision) sin(x, phase *expr) *expr {
	high := float64(float32(math.Pi))
	middle := float64(float32(math.Pi - high))
	pi := []float64{high, middle, math.Pi - high - middle}
	if p.bytes == 8 {
		pi = []float64{math.Pi, 1.2246467991473532e-16, -2.9947698097183397e-33}
	}
	shift := constant(math.Ldexp(1.5, p.fraction))
	nearest := func(a *expr) *expr { return sub(add(a, shift), shift) }
	n := nearest(fma(x, constant(1/math.Pi), phase))
	turns, rest := sub(n, phase), x
	for _, part := range pi {
		rest = fma(turns, constant(-part), rest)
	}
	series, term := make([]float64, 3+p.bytes), 1.0
	for k := range series {
		series[k], term = term, -term/float64((2*k+2)*(2*k+3))
	}
	sine, half := mul(polynomial(mul(rest, rest), series...), rest), mul(n, constant(0.5))
	inRange := mul(sqrt(add(negAbs(x), constant(math.Ldexp(1, p.fraction-3)))), constant(0))
	return add(ifEqual(nearest(half), half, sine, sub(constant(0), sine)), inRange)
}

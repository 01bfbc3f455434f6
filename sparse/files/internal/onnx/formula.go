package onnx

import (
	"math"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
)

// A cubic is the coefficients of 1, x, x² and x³. The conversions in its
// arithmetic forbid fused multiply-adds, so all architectures get the same bits.
type cubic [4]float64

func (p cubic) plus(q cubic) cubic {
	for i := range p {
		p[i] += q[i]
	}
	return p
}

func (p cubic) scaled(k float64) cubic {
	for i := range p {
		p[i] = float64(k * p[i])
	}
	return p
}

// times fails if the product is no cubic.
func (p cubic) times(q cubic) (product cubic, ok bool) {
	for i, a := range p {
		for j, b := range q {
			if i+j < len(product) {
				product[i+j] += float64(a * b)
			} else if a != 0 && b != 0 {
				return product, false
			}
		}
	}
	return product, true
}

func (p cubic) degree() int {
	for i := len(p) - 1; i > 0; i-- {
		if p[i] != 0 {
			return i
		}
	}
	return 0
}

// near allows for constants that were rounded to float32.
func (p cubic) near(q cubic) bool {
	const tolerance = 1e-6
	for i := range p {
		if !(math.Abs(p[i]-q[i]) <= tolerance*math.Abs(q[i])) {
			return false
		}
	}
	return true
}

// A formula is plain(x) + factor(x)·curve(argument(x)). However an exporter spells
// a smooth activation, multiplying it out gives this.
type formula struct {
	plain, factor, argument cubic
	curve                   string // "erf", "tanh", "sigmoid", or empty for none
}

var identity = formula{plain: cubic{0, 1}}

func (f formula) plus(other formula) (formula, bool) {
	if f.curve == "" {
		f, other = other, f
	}
	f.plain, f.factor = f.plain.plus(other.plain), f.factor.plus(other.factor)
	return f, other.curve == "" || other.curve == f.curve && other.argument == f.argument
}

func (f formula) times(other formula) (formula, bool) {
	if f.curve == "" {
		f, other = other, f
	}
	var plainOK, factorOK bool
	f.plain, plainOK = f.plain.times(other.plain)
	f.factor, factorOK = f.factor.times(other.plain)
	return f, other.curve == "" && plainOK && factorOK
}

// A form is outer(activation(inner(x))), where inner and outer are straight lines.
type form struct {
	inner, outer cubic
	name         string // or empty, for outer(x)
}

// recognise returns the form that computes the same as a formula, if there is one.
func (f formula) recognise() (_ form, ok bool) {
	const tanhSlope, tanhCubic = math.Sqrt2 / math.SqrtPi, 0.044715
	found, rest := form{inner: f.argument, name: f.curve}, f.plain
	switch straight := f.argument.degree() == 1; {
	case f.curve == "":
		found.outer, ok = f.plain, f.plain.degree() <= 1
		return found, ok && found.finite()
	case f.factor.degree() == 0:
		found.outer[1], ok = f.factor[0], straight && f.curve != "erf"
	case f.curve == "sigmoid": // k·u·sigmoid(u)
		found.name, found.outer[1] = "silu", f.factor[1]/found.inner[1]
		ok = straight && f.factor.near(found.inner.scaled(found.outer[1]))
	default: // k·u/2·(1 + curve)
		want := f.argument
		if found.name, found.inner = "gelu", f.argument.scaled(math.Sqrt2); f.curve == "tanh" {
			slope := math.Cbrt(f.argument[3] / (tanhSlope * tanhCubic))
			found.name, found.inner = "gelu-tanh", f.factor.scaled(slope/f.factor[1])
			square, _ := found.inner.times(found.inner)
			cube, _ := square.times(found.inner)
			want = found.inner.plus(cube.scaled(tanhCubic)).scaled(tanhSlope)
		}
		if found.inner.near(identity.plain) {
			found.inner = identity.plain
		}
		found.outer[1], rest = 2*f.factor[1]/found.inner[1], f.plain.plus(f.factor.scaled(-1))
		ok = found.inner.degree() == 1 && f.argument.near(want) && f.factor.near(found.inner.scaled(found.outer[1]/2))
	}
	found.outer[0] = rest[0]
	return found, ok && rest.degree() == 0 && found.finite()
}

func (f form) finite() bool { return matrix.Finite(f.inner[0] + f.inner[1] + f.outer[0] + f.outer[1]) }

// Package arith is the arithmetic of a layer's steps besides its product, as plain Go
// that gives the same bits as the assembly and the CUDA kernels, on any processor.
// All three are generated from cpu/asm/formula.go.
package arith

import (
	"math"
	"slices"
)

// Float is a precision in which a formula is computed.
type Float interface{ float32 | float64 }

// A Formula gives a neuron's new value from its value x in the source, its value y in
// the destination, and two numbers p and q that a row's neurons share.
// Checkpoints depend on the numbers of the activations.
type Formula int

// Partials is how many partial results a reduction over a row keeps. Neuron j feeds
// number j mod Partials, and they are joined as (0 with 2) with (1 with 3).
const Partials = 4

type trait struct {
	name                  string
	readsY, maps, reduces bool
}

func (f Formula) trait() trait {
	if f < 0 || int(f) >= len(traits) {
		return trait{}
	}
	return traits[f]
}

// Named returns the formula for which [Formula.String] gives a name.
func Named(name string) (_ Formula, found bool) {
	at := slices.IndexFunc(traits[:], func(t trait) bool { return t.name == name })
	return Formula(at), at >= 0
}

// String returns the formula's name, which files store.
func (f Formula) String() string { return f.trait().name }

// ReadsY reports whether the result depends on y.
func (f Formula) ReadsY() bool { return f.trait().readsY }

// Maps reports whether the formula can be applied to each neuron by itself.
func (f Formula) Maps() bool { return f.trait().maps }

// Reduces reports whether y is a partial result, and not a neuron.
func (f Formula) Reduces() bool { return f.trait().reduces }

// Reduction returns what a reduction's partial results start from, and the formula that joins them.
func (f Formula) Reduction() (start float64, join Formula) {
	switch f {
	case Greatest, Largest:
		return math.Inf(-1), f
	case Product:
		return 1, f
	default:
		return 0, Sum
	}
}

// Reduce applies a reduction to some neurons.
func Reduce[T Float](f Formula, neurons []T, p T) T {
	start, join := f.Reduction()
	step, both := Func[T](f), Func[T](join)
	partial := [Partials]T{T(start), T(start), T(start), T(start)}
	for j, x := range neurons {
		partial[j%Partials] = step(x, partial[j%Partials], p, 0)
	}
	return both(both(partial[3], partial[1], 0, 0), both(partial[2], partial[0], 0, 0), 0, 0)
}

// Func returns a formula in precision T.
func Func[T Float](f Formula) func(x, y, p, q T) T {
	if single, ok := any(formulas32[f]).(func(x, y, p, q T) T); ok {
		return single
	}
	return any(formulas64[f]).(func(x, y, p, q T) T)
}

// InverseDeviation returns what a LayerNorm multiplies by, from the [SumSquares] of n neurons.
func InverseDeviation[T Float](squares T, n int, epsilon T) T {
	// The last term makes a NaN of squares that overflowed, which would otherwise give a row of zeros.
	return 1/sqrt(squares/T(n)+epsilon) + squares*0
}

// FMA returns a×b + c, rounded once.
func FMA[T Float](a, b, c T) T {
	if _, double := any(a).(float64); double {
		return T(fma64(float64(a), float64(b), float64(c)))
	}
	return T(fma32(float32(a), float32(b), float32(c)))
}

func fma64(a, b, c float64) float64 { return math.FMA(a, b, c) }

func fma32(a, b, c float32) float32 {
	// The product is exact in float64, but rounding the sum to float64 and then to
	// float32 can land on a false tie, whose lowest 28 bits are zero.
	p, q := float64(a)*float64(b), float64(c)
	sum := p + q
	if math.Float64bits(sum)<<(64-28) == 0 {
		// Step towards the exact sum, whose distance Knuth's two-sum finds.
		fromQ := sum - p
		if lost := (p - (sum - fromQ)) + (q - fromQ); lost < 0 || lost > 0 {
			sum = math.Nextafter(sum, math.Copysign(math.Inf(1), lost))
		}
	}
	return float32(sum)
}

func ifLess[T Float](a, b, yes, no T) T {
	if a < b {
		return yes
	}
	return no
}

func ifEqual[T Float](a, b, yes, no T) T {
	if a == b {
		return yes
	}
	return no
}

// A square root in float64 rounds to the right one in float32.
func sqrt[T Float](a T) T { return T(math.Sqrt(float64(a))) }

func negAbs32(a float32) float32 { return math.Float32frombits(math.Float32bits(a) | 1<<31) }
func negAbs64(a float64) float64 { return -math.Abs(a) }

// These shift the lowest bits of a into the exponent field.
func pow2Of32(a float32) float32 { return math.Float32frombits(math.Float32bits(a) << 23) }
func pow2Of64(a float64) float64 { return math.Float64frombits(math.Float64bits(a) << 52) }

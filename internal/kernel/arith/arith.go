// Package arith is the arithmetic of a layer's steps besides its product, as plain Go
// that gives the same bits as the assembly and the CUDA kernels, on any processor.
// All three are generated from cpu/asm/formula.go.
package arith

import "math"

// Float is a precision in which a formula is computed.
type Float interface{ float32 | float64 }

// A Formula gives a neuron's new value from its value x in the source, its value y in
// the destination, and two numbers p and q that a row's neurons share.
// Checkpoints depend on the numbers of the activations.
type Formula int

// Partials is how many partial results a reduction over a row keeps. Neuron j feeds
// number j mod Partials, and they are joined as (0 with 2) with (1 with 3).
const Partials = 4

// Reduces reports whether y is a partial result, and not a neuron.
func (f Formula) Reduces() bool { return Sum <= f && f <= Greatest }

// Func returns a formula in precision T.
func Func[T Float](f Formula) func(x, y, p, q T) T {
	if single, ok := any(formulas32[f]).(func(x, y, p, q T) T); ok {
		return single
	}
	return any(formulas64[f]).(func(x, y, p, q T) T)
}

// InverseDeviation returns what a LayerNorm multiplies by, from the [SumSquares] of n neurons.
func InverseDeviation[T Float](squares T, n int, epsilon T) T {
	// A square root in float64 rounds to the right one in float32.
	// The last term makes a NaN of squares that overflowed, which would otherwise give a row of zeros.
	return 1/T(math.Sqrt(float64(squares/T(n)+epsilon))) + squares*0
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

func negAbs32(a float32) float32 { return math.Float32frombits(math.Float32bits(a) | 1<<31) }
func negAbs64(a float64) float64 { return -math.Abs(a) }

// These shift the lowest bits of a into the exponent field.
func pow2Of32(a float32) float32 { return math.Float32frombits(math.Float32bits(a) << 23) }
func pow2Of64(a float64) float64 { return math.Float64frombits(math.Float64bits(a) << 52) }

package arith_test

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/sparse"
)

func TestFMARoundsOnce(t *testing.T) {
	// The exact sum lies 2⁻⁷⁰ below a tie, which float64 alone would round up from.
	const a, b, c = 1 + 0x1p-23, 0x1p-24 - 0x1p-47, 1 + 0x1p-23
	require.Equal(t, float32(c), arith.FMA[float32](a, b, c))

	exact := func(x float32) *big.Float { return big.NewFloat(float64(x)).SetPrec(300) }
	random := rand.New(rand.NewPCG(1, 2))
	for range 10000 {
		a, b, c := float32(random.NormFloat64()), float32(random.NormFloat64()), float32(random.NormFloat64())
		sum := exact(a)
		want, _ := sum.Add(sum.Mul(sum, exact(b)), exact(c)).Float32()
		require.Equal(t, want, arith.FMA(a, b, c), "%v × %v + %v", a, b, c)
	}
}

func TestActivationsAreAccurate(t *testing.T) {
	t.Run("float32", func(t *testing.T) { activationsAreAccurate[float32](t, 4e-7) })
	t.Run("float64", func(t *testing.T) { activationsAreAccurate[float64](t, 6e-16) })
}

func activationsAreAccurate[T sparse.Float](t *testing.T, tolerance float64) {
	inputs := &sparse.Batch[T]{Start: []int64{0}}
	for size := 1e-30; size < 1e30; size *= 1 + min(0.0005*(1+math.Pow(math.Log(size), 2)), 1) {
		inputs.Value = append(inputs.Value, T(size), T(-size))
	}
	l := sparse.Identity(len(inputs.Value))
	inputs.Width, inputs.Index, inputs.Start = l.In, l.Source, []int64{0, int64(l.In)}

	for _, name := range []string{"leaky-relu:0.3", "gelu", "gelu-tanh", "silu", "tanh", "sigmoid"} {
		require.NoError(t, l.SetActivation(name))
		want, err := sparse.Reference(t.Context(), sparse.Stack{l}, inputs)
		require.NoError(t, err)
		f, worst := arith.Func[T](arith.Formula(l.Activation)), 0.0
		for j, x := range inputs.Value {
			// Errors are relative to the input where that is small, and to the output where that is large.
			scale := max(min(math.Abs(float64(x)), 1), math.Abs(want.Values[j]))
			worst = max(worst, math.Abs(float64(f(x, 0, T(l.Slope), T(math.Inf(1))))-want.Values[j])/scale)
		}
		t.Logf("%s is out by %.2g", name, worst)
		require.Less(t, worst, tolerance, name)
		require.True(t, math.IsNaN(float64(f(T(math.NaN()), 0, 1, 1))), name)
		require.Equal(t, name != "sigmoid", f(0, 0, 1, 1) == 0, name)
	}
	require.Zero(t, arith.Func[T](arith.GELU)(-50, 0, 0, 1))
}

func TestExpAndLogAreAccurate(t *testing.T) {
	for x := 0.0; x > -700; x -= 0.0137 {
		require.InEpsilon(t, math.Exp(x), arith.Func[float64](arith.Softmax)(x, 0, 0, 1), 5e-16)
		if x := float32(x); x > -87 {
			require.InEpsilon(t, math.Exp(float64(x)), arith.Func[float32](arith.Softmax)(x, 0, 0, 1), 2e-7)
		}
	}
	require.Zero(t, arith.Func[float32](arith.Softmax)(float32(math.Inf(-1)), 0, 0, 1))
	require.Zero(t, arith.Func[float64](arith.Softmax)(-800, 0, 0, 1))

	require.Zero(t, arith.Func[float32](arith.Log)(1, 0, 0, 0))
	for x := float32(1.0001); x <= sparse.MaxWidth; x *= 1.001 {
		require.InEpsilon(t, math.Log(float64(x)), arith.Func[float64](arith.Log)(float64(x), 0, 0, 0), 6e-16)
		require.InEpsilon(t, math.Log(float64(x)), arith.Func[float32](arith.Log)(x, 0, 0, 0), 3e-7)
	}
}

func TestElementaryFunctionsAreAccurate(t *testing.T) {
	t.Run("float32", func(t *testing.T) { elementaryFunctionsAreAccurate[float32](t, 5e-7, 0x1p-126) })
	t.Run("float64", func(t *testing.T) { elementaryFunctionsAreAccurate[float64](t, 2e-15, 0x1p-1022) })
}

func elementaryFunctionsAreAccurate[T sparse.Float](t *testing.T, tolerance, leastNormal float64) {
	inputs := []T{0, 0.5, 1.5, 2.5, -0.5, T(leastNormal / 1024), T(math.Inf(1)), T(math.Inf(-1)), T(math.NaN())}
	for size := leastNormal; T(size)*0 == 0; size *= 1 + min(0.001*(1+math.Pow(math.Log(size), 2)), 0.7) {
		inputs = append(inputs, T(size), T(-size))
	}
	for _, c := range []struct {
		f     arith.Formula
		p     T
		exact func(float64) float64
	}{
		{arith.Abs, 0, math.Abs}, {arith.Sqrt, 0, math.Sqrt}, {arith.Round, 0, math.RoundToEven}, {arith.Floor, 0, math.Floor},
		{arith.Exp, 0, math.Exp}, {arith.Erf, 0, math.Erf}, {arith.Sin, 0, math.Sin}, {arith.Sin, 0.5, math.Cos},
		{arith.Ln, 0, func(x float64) float64 { // math.Log is wrong for subnormal numbers on amd64
			if x < 1e-300 {
				return math.Log(x*0x1p60) - 60*math.Ln2
			}
			return math.Log(x)
		}},
		{arith.ELU, 2, func(x float64) float64 { return max(x, 0) + 2*math.Expm1(min(x, 0)) }},
		{arith.Softplus, 0, func(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }},
	} {
		for _, x := range inputs {
			want, got := float64(T(c.exact(float64(x)))), float64(arith.Func[T](c.f)(x, 0, c.p, 0))
			allowed := tolerance*math.Abs(want) + 2*leastNormal
			if c.f == arith.Sin {
				allowed = tolerance
			}
			tooLarge := c.f == arith.Sin && math.Abs(float64(x)) > 1<<20
			if got != want && !(math.Abs(got-want) <= allowed) && !(math.IsNaN(got) && (math.IsNaN(want) || tooLarge)) {
				t.Errorf("%v of %v is %v, want %v", c.f, x, got, want)
				break
			}
		}
	}
}

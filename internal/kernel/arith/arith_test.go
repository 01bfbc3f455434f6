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

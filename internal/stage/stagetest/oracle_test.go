package stagetest

import (
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFMARoundsOnce(t *testing.T) {
	// The exact sum lies 2⁻⁷⁰ below a tie, which float64 alone would round up from.
	const a, b, c = 1 + 0x1p-23, 0x1p-24 - 0x1p-47, 1 + 0x1p-23
	require.Equal(t, float32(c), fma[float32](a, b, c))

	exact := func(x float32) *big.Float { return big.NewFloat(float64(x)).SetPrec(300) }
	random := rand.New(rand.NewPCG(1, 2))
	for range 10000 {
		a, b, c := float32(random.NormFloat64()), float32(random.NormFloat64()), float32(random.NormFloat64())
		sum := exact(a)
		want, _ := sum.Add(sum.Mul(sum, exact(b)), exact(c)).Float32()
		require.Equal(t, want, fma(a, b, c), "%v × %v + %v", a, b, c)
	}
}

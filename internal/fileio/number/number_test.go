package number

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/raw"
)

func TestEveryHalf(t *testing.T) {
	all, got := make([]uint16, 1<<16), make([]float64, 1<<16)
	for bits := range all {
		all[bits] = uint16(bits)
	}
	Type{Kind: Float, Size: 2}.Decode(got, append([]byte{0}, raw.Bytes(all)...)[1:])
	for bits, x := range got {
		exponent, fraction := bits>>10&31, float64(bits&1023)/1024
		want := math.Ldexp(1+fraction, exponent-15)
		switch {
		case exponent == 0:
			want = math.Ldexp(fraction, -14)
		case exponent == 31 && fraction > 0:
			require.True(t, math.IsNaN(x))
			continue
		case exponent == 31:
			want = math.Inf(1)
		}
		if want = math.Copysign(want, float64(int16(bits))); x != want {
			t.Fatalf("%#04x is %v, not %v", bits, x, want)
		}
	}
}

package scan

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// Each list has a fault just outside both of its ends, and then one in each place in turn.

func TestAscending(t *testing.T) {
	for _, test := range []func([]int32) bool{Ascending, ascendingPortable} {
		for n := range 42 {
			all := []int32{math.MaxInt32}
			for k := range int32(n) {
				all = append(all, k-3)
			}
			list := append(all, math.MinInt32)[1 : 1+n]
			require.True(t, test(list), n)
			for k := 1; k < n; k++ {
				for _, bad := range []int32{list[k-1], math.MinInt32} {
					spoiled := slices.Clone(list)
					spoiled[k] = bad
					require.False(t, test(spoiled), "%d of %d", k, n)
				}
			}
		}
	}
}

func TestFinite(t *testing.T) {
	checkFinite(t, math.MaxFloat32, Finite[float32], finitePortable[float32])
	checkFinite(t, math.MaxFloat64, Finite[float64], finitePortable[float64])
}

func checkFinite[T Float](t *testing.T, greatest T, tests ...func([]T) bool) {
	for _, test := range tests {
		for n := range 42 {
			all := slices.Repeat([]T{greatest, -greatest, T(math.Copysign(0, -1)), 1e-44}, 12)
			all[0], all[1+n] = T(math.NaN()), T(math.NaN())
			list := all[1 : 1+n]
			require.True(t, test(list), n)
			for k := range n {
				for _, bad := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
					spoiled := slices.Clone(list)
					spoiled[k] = T(bad)
					require.False(t, test(spoiled), "%d of %d", k, n)
				}
			}
		}
	}
}

package mpi

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// Footprints must never miss an overlap, and must tell apart any two tiles of one array.
func TestFileFootprints(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 7))
	box := func(shape []int) View {
		size, start := make([]int, len(shape)), make([]int, len(shape))
		for dim, n := range shape {
			start[dim] = random.IntN(n)
			size[dim] = 1 + random.IntN(n-start[dim])
		}
		return Subarray(shape, size, start)
	}
	shape := func() []int { return []int{1 + random.IntN(6), 1 + random.IntN(6), 1 + random.IntN(6)} }
	overlap := func(views ...fileView) bool {
		seen := map[int64]bool{}
		for _, v := range views {
			for i := range v.Len * v.unit {
				at := v.byteOf(i/v.unit) + int64(i%v.unit)
				if seen[at] {
					return true
				}
				seen[at] = true
			}
		}
		return false
	}
	for range 5000 {
		one := shape()
		a, b := fileView{Pattern: box(one).picks, unit: 2}, fileView{Pattern: box(one).picks, unit: 2}
		require.Equal(t, !overlap(a, b), a.footprint().avoids(b.footprint()), "%+v, %+v", a, b)

		b = fileView{Pattern: box(shape()).picks, offset: random.Int64N(20), unit: 2}
		require.False(t, overlap(a, b) && a.footprint().avoids(b.footprint()), "%+v, %+v", a, b)

		first := random.IntN(8)
		steps := Repeat(Indexed([]int{first, first + 1 + random.IntN(3)}), 4+random.IntN(9))
		b.Pattern, _ = steps.within("", array{length: 200})
		require.False(t, overlap(a, b) && a.footprint().avoids(b.footprint()), "%+v, %v", a, steps)
	}
}

package mpi_test

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/mpi"
)

func nanWins(_ context.Context, t *testing.T, c *mpi.Comm) {
	floatsFollowGo[float32](t, c)
	floatsFollowGo[float64](t, c)
}

// floatsFollowGo gives each rank its turn to hold a NaN, a -0 and an infinity,
// at lengths on either side of an MPI's vector code and changes of algorithm.
func floatsFollowGo[T float32 | float64](t *testing.T, c *mpi.Comm) {
	rare := []T{T(math.NaN()), T(math.Copysign(0, -1)), T(math.Inf(-1)), 0}
	common := []T{1, 0, T(math.Inf(1)), T(math.Copysign(0, -1))}
	of := func(rank, i int) T {
		if i/len(rare)%c.Size() == rank {
			return rare[i%len(rare)]
		}
		return common[i%len(rare)]
	}
	same := func(a, b T) bool {
		return math.IsNaN(float64(a)) && math.IsNaN(float64(b)) || math.Float64bits(float64(a)) == math.Float64bits(float64(b))
	}
	combine := ordered[T]()
	for _, n := range []int{1, 7, 64, 20001} {
		mine, got := make([]T, n), make([]T, n)
		for i := range mine {
			mine[i] = of(c.Rank(), i)
		}
		for _, op := range []mpi.Op{mpi.Min, mpi.Max} {
			require.NoError(t, mpi.Allreduce(c, mine, got, op))
			for i := range got {
				want := of(0, i)
				for rank := range c.Size() {
					want = combine[op](want, of(rank, i))
				}
				if !same(want, got[i]) {
					t.Fatalf("%v of %d %T: element %d is %v, not %v", op, n, want, i, got[i], want)
				}
			}
		}
	}
	for holder := range c.Size() {
		for _, op := range []mpi.Op{mpi.MinLoc, mpi.MaxLoc} {
			// A NaN on one rank, and a NaN on every rank from that one on.
			locs := []mpi.Loc[T]{{Value: T(c.Rank()), Index: int32(c.Rank())}, {Value: 1, Index: int32(c.Rank())}}
			if c.Rank() == holder {
				locs[0].Value = rare[0]
			}
			if c.Rank() >= holder {
				locs[1].Value = rare[0]
			}
			switch locs := any(locs).(type) {
			case []mpi.Loc[float32]:
				require.NoError(t, mpi.Allreduce(c, locs, locs, op))
			case []mpi.Loc[float64]:
				require.NoError(t, mpi.Allreduce(c, locs, locs, op))
			}
			for _, loc := range locs {
				require.True(t, math.IsNaN(float64(loc.Value)), "%v gave %v", op, loc)
				require.EqualValues(t, holder, loc.Index)
			}
		}
	}
}

//go:build long && !race

package mpi_test

import (
	"context"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/mpi"
)

// Open MPI's "v" collectives count to 2³¹−1.
func TestLongValuesBeyond2GiB(t *testing.T) {
	onRanks(t, 2, func(_ context.Context, t *testing.T, c *mpi.Comm) {
		const length = 1<<31 + 1000
		defer debug.SetGCPercent(debug.SetGCPercent(10)) // gob makes several copies
		of := func(rank int) string {
			if rank == c.Rank() && rank == 0 {
				return strings.Repeat("x", length) + "end"
			}
			return strings.Repeat("y", 100)
		}
		check := func(got string) {
			require.True(t, len(got) == length+3 && strings.Count(got, "x") == length && strings.HasSuffix(got, "end"))
			debug.FreeOSMemory()
		}
		check(must(mpi.BcastValue(c, of(0), 0))(t))
		if got := must(mpi.ScatterValue(c, []string{of(1), of(0)}, 0))(t); c.Rank() == 1 {
			check(got)
		}
		debug.FreeOSMemory()
		if got := must(mpi.GatherValue(c, of(c.Rank()), 1))(t); c.Rank() == 1 {
			require.Equal(t, of(1), got[1])
			check(got[0])
		}
	})
}

//go:build cuda && standin

package gpu

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/stage"
)

// The virtual clock counts instructions and bytes, so these tests compare work and not speed.

func TestTheCostOfSparseRowsFollowsTheirEntries(t *testing.T) {
	t.Setenv("MILLRACE_STANDIN_SPEED", "0.001")
	const in = 20_000
	r, _ := newRig(t, Options{}, 0)
	r.Load(0, r.Layer(in, group(64, 1, in/10)))
	cost := func(rows stage.Rows[float32]) float64 {
		spent, err := r.Device.Run(t.Context(), r.Job(0, 1, rows))
		require.NoError(t, err)
		return spent.Seconds()
	}
	few, many := cost(fewEntries(r, 128, in, 12)), cost(fewEntries(r, 128, in, 120))
	require.Less(t, few, many/2)
	require.Less(t, many, cost(r.Dense(128, in))/8)
}

package bench

import (
	"bytes"
	"context"
	"image/png"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/mpi"
	"github.com/millrace-hpc/millrace/mpi/mpitest"
)

func brief(name string) Config {
	c := Defaults(name)
	c.MinBytes, c.MaxBytes, c.Iterations, c.Warmup, c.Window, c.Receivers = 0, 64, 4, 1, 3, 3
	c.Validate, c.Full, c.Percentiles = true, true, true
	return c
}

func TestEveryBenchmarkValidatesOnEveryLayer(t *testing.T) {
	mpitest.Run(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
		all, err := collectives.Open(world)
		require.NoError(t, err)
		for name := range All() {
			c := brief(name)
			report, err := MPI(ctx, world, c, io.Discard)
			require.NoError(t, err)
			require.Equal(t, world.Rank() == 0, report != nil)
			c.Shared = true
			_, err = Channel(ctx, all, c, io.Discard)
			require.Equal(t, !slices.Contains([]string{"bw_persistent", "put_latency", "get_bw", "iallreduce"}, name), err == nil, err)
		}
		for _, sync := range []string{"lock", "lock_all", "fence"} {
			for _, name := range []string{"put_latency", "get_bw"} {
				c := brief(name)
				c.Sync = sync
				_, err = MPI(ctx, world, c, io.Discard)
				require.NoError(t, err)
			}
		}
		c := brief("iallreduce")
		c.TestCalls = 2
		report, err := MPI(ctx, world, c, io.Discard)
		require.NoError(t, err)
		if report != nil {
			row := report.Rows[0]
			require.IsNonDecreasing(t, []float64{0.9 * *row.PureComm, *row.Compute, row.Average})
		}
		require.NoError(t, all.Close())
	})
}

func inProcess(t *testing.T, ranks int, c Config) (report *Report, table string) {
	var out strings.Builder
	require.NoError(t, collectives.Run(t.Context(), ranks, func(ctx context.Context, all *collectives.Group) error {
		r, err := Channel(ctx, all, c, &out)
		if r != nil {
			report = r
		}
		return err
	}))
	return report, out.String()
}

func TestCollectiveFigures(t *testing.T) {
	for name, want := range map[string]struct{ array, bus float64 }{
		"bcast": {64, 1}, "reduce": {64, 1}, "allreduce": {64, 1.5},
		"allgather": {256, 0.75}, "alltoall": {256, 0.75}, "reduce_scatter": {64, 0.75},
	} {
		report, _ := inProcess(t, 4, brief(name))
		row := report.Rows[len(report.Rows)-1]
		assert.InEpsilon(t, want.array/row.Average/1e3, *row.AlgBW, 1e-9, name)
		assert.InEpsilon(t, want.bus, *row.BusBW / *row.AlgBW, 1e-9, name)
		assert.IsNonDecreasing(t, []float64{*row.Min, row.Average, *row.Max}, name)
		assert.IsNonDecreasing(t, []float64{*row.P50, *row.P90, *row.P99}, name)
	}
}

func TestMessageRate(t *testing.T) {
	for _, pairs := range []int{0, 1} {
		c := brief("mbw_mr")
		c.Pairs = pairs
		report, table := inProcess(t, 4, c)
		row := report.Rows[len(report.Rows)-1]
		assert.InEpsilon(t, row.Average*1e6/64, *row.Rate, 1e-9)
		assert.Regexp(t, `# Size +MB/s +Messages/s`, table)
	}
}

func TestTableAndPlots(t *testing.T) {
	report, table := inProcess(t, 2, brief("allreduce"))
	assert.Regexp(t, `^(#.*\n){2}# Size +Avg Latency\(us\) .* BusBW\(GB/s\)\n0 .*\n4( +[\d.]+){3} +4 +Pass( +[\d.]+){5}\n8 `, table)

	var drawn bytes.Buffer
	require.NoError(t, report.Plot(&drawn, "svg"))
	assert.Contains(t, drawn.String(), "P99")
	drawn.Reset()
	require.NoError(t, report.Plot(&drawn, "png"))
	_, err := png.Decode(&drawn)
	require.NoError(t, err)
}

// lossy returns a layer that does not add up the last element.
func lossy(l layer) layer {
	whole := l.allreduce
	l.allreduce = func(ctx context.Context, buf []float32) error { return whole(ctx, buf[:max(0, len(buf)-1)]) }
	return l
}

func TestValidationCatchesWrongData(t *testing.T) {
	c := brief("allreduce")
	require.ErrorContains(t, collectives.Run(t.Context(), 2, func(ctx context.Context, all *collectives.Group) error {
		r := run{Config: c, layer: lossy(newChannelLayer(all, c)), rank: all.Rank(), ranks: 2}
		_, err := r.all(ctx, "channel", io.Discard)
		return err
	}), "allreduce at 4 bytes: validation failed")
}

func TestWrongSettings(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		"no benchmark":       func(c *Config) { c.Name = "none" },
		"exactly 2 ranks":    func(c *Config) { c.Name = "bw" },
		"an even number":     func(c *Config) { c.Name = "mbw_mr" },
		"lock_all or fence":  func(c *Config) { c.Sync = "pscw" },
		"must ascend":        func(c *Config) { c.MinBytes = c.MaxBytes + 1 },
		"iterations must be": func(c *Config) { c.Iterations = 0 },
		"window must be":     func(c *Config) { c.Window = 0 },
		"threads must be":    func(c *Config) { c.Senders = 0 },
		"at least 12 bytes":  func(c *Config) { c.MaxBytes = 8 },
		"but this host has":  func(c *Config) { c.MaxBytes = mostBytes },
	} {
		c := Defaults("reduce_scatter")
		spoil(&c)
		assert.ErrorContains(t, collectives.Run(t.Context(), 3, func(ctx context.Context, all *collectives.Group) error {
			_, err := Channel(ctx, all, c, io.Discard)
			return err
		}), want)
	}
}

package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image/png"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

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

// mpiOnly matches the benchmarks of calls that the channel lacks.
var mpiOnly = regexp.MustCompile(`^(i[^n]|i?neighbor_|exscan|bw_persistent|put_|get_|acc_|fop_|cas_)`)

// validateEach runs, with every type and on both layers, each benchmark that takes the world's ranks.
func validateEach(ctx context.Context, t *testing.T, world *mpi.Comm, c func(name string) Config) (names []string) {
	all, err := collectives.Open(world)
	require.NoError(t, err)
	for name := range All() {
		c := c(name)
		if c.Check(world.Size()) != nil {
			continue
		}
		names = append(names, name)
		report, err := MPI(ctx, world, c, io.Discard)
		require.NoError(t, err)
		require.Equal(t, world.Rank() == 0, report != nil)
		c.Shared = true
		if _, err = Channel(ctx, all, c, io.Discard); mpiOnly.MatchString(name) {
			require.ErrorContains(t, err, "the channel lacks")
		} else {
			require.NoError(t, err)
		}
	}
	require.NoError(t, all.Close())
	return names
}

func TestEveryBenchmarkOnTwoRanks(t *testing.T) {
	mpitest.Run(t, 2, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
		names := validateEach(ctx, t, world, func(name string) Config {
			c := brief(name)
			c.Type, c.MinBytes, c.MaxBytes = "all", 48, 48
			return c
		})
		require.Len(t, names, len(datatypes[0].benchmarks))
		for _, name := range names {
			c := brief(name)
			c.MaxBytes = 0
			_, err := MPI(ctx, world, c, io.Discard)
			require.NoError(t, err)
			if !TraitsOf(name).OneSided {
				requireCatchesLostStep(ctx, t, world, brief(name))
				continue
			}
			for _, c.Sync = range []string{"flush", "lock", "lock_all", "fence"} {
				requireCatchesLostStep(ctx, t, world, c)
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
	})
}

// Two ranks can't tell one neighbor, root or block from another.
func TestCollectivesOnThreeRanks(t *testing.T) {
	mpitest.Run(t, 3, func(ctx context.Context, t *testing.T, world *mpi.Comm) {
		names := validateEach(ctx, t, world, func(name string) Config {
			c := brief(name)
			c.MinBytes, c.MaxBytes, c.Iterations, c.Warmup, c.Full, c.Percentiles = 24, 24, 1, 0, false, false
			return c
		})
		require.Subset(t, names, []string{"scatterv", "ineighbor_alltoallv", "init"})
	})
}

// requireCatchesLostStep checks that validation passes an iteration with its step, and fails the next without it.
func requireCatchesLostStep(ctx context.Context, t *testing.T, world *mpi.Comm, c Config) {
	b := find(c.Name)
	if b.sizing == noData {
		return
	}
	types, err := chooseTypes(b, "")
	require.NoError(t, err)
	c.Receivers, c.MinBytes, c.MaxBytes = c.Senders, 16, 16
	r := runOnMPI(world, c)
	l := types[0].find(c.Name).prepare(r, c.sizes(b, types[0], r.ranks)[0])
	require.NoError(t, errors.Join(r.err, l.before(0, 0), l.step(ctx, 0, 0), l.after(0, 0), l.before(0, 1)), c.Name)
	caught, err := mpi.AllgatherValue(world, fmt.Sprint(l.after(0, 1)))
	require.NoError(t, err)
	require.Contains(t, strings.Join(caught, " "), "validation failed in iteration 1", "%s %s", c.Name, c.Sync)
	if l.finish != nil {
		require.NoError(t, l.finish())
	}
	require.NoError(t, r.freeBuffers())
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
		"gather": {256, 0.75}, "scatterv": {256, 0.75},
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

func TestWrongDataEndsTheRun(t *testing.T) {
	calls := collectiveCalls[float32]()
	lossy := calls[slices.IndexFunc(calls, func(c collectiveCall[float32]) bool { return c.name == "gatherv" })]
	whole := lossy.channel
	for want, spoil := range map[string]func([][]float32) [][]float32{
		"there are 1 blocks, not 2":     func(blocks [][]float32) [][]float32 { return blocks[:1] },
		"block 1 has 3 elements, not 4": func(blocks [][]float32) [][]float32 { return append(blocks[:1], blocks[1][:3]) },
		"is 0, not 31, in block 1":      func(blocks [][]float32) [][]float32 { return append(blocks[:1], blocks[0]) },
	} {
		lossy.channel = func(ctx context.Context, o *operands[float32]) error {
			err := whole(ctx, o)
			if len(o.returned) > 0 {
				o.returned = spoil(o.returned)
			}
			return err
		}
		b := lossy.blockingBenchmark()
		assert.ErrorContains(t, collectives.Run(t.Context(), 2, func(ctx context.Context, all *collectives.Group) error {
			return runOnChannel(all, brief("gatherv")).measure(ctx, &Row{Bytes: 16}, &b)
		}), want)
	}
}

func TestPairsOfPingPongs(t *testing.T) {
	report, _ := inProcess(t, 4, brief("multi_lat"))
	row := report.Rows[len(report.Rows)-1]
	assert.IsNonDecreasing(t, []float64{*row.Min, row.Average, *row.Max})
}

func TestInitCountsFromTheStart(t *testing.T) {
	c := Defaults("init")
	c.Started = c.Started.Add(-time.Hour)
	report, _ := inProcess(t, 3, c)
	require.Len(t, report.Rows, 1)
	row := report.Rows[0]
	assert.IsNonDecreasing(t, []float64{3600e6, *row.Min, *row.Max, 7200e6})
}

func TestPercentiles(t *testing.T) {
	r := run{Config: Config{Tail: []int{90, 25, 100, 25}}}
	var row Row
	require.NoError(t, r.summarise(t.Context(), &row, find("latency"), loop{}, timing{each: []float64{16, 2, 14, 4, 12, 6, 10, 8}}))
	assert.Equal(t, Row{Tail: &Percentiles{25: 2, 90: 8, 100: 8}, P90: new(8.0)}, row)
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
		`or all, not "long"`: func(c *Config) { c.Type = "long" },
		"must be 1 to 100":   func(c *Config) { c.Tail = []int{50, 101} },
		"rank started":       func(c *Config) { c.Name = "init" },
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

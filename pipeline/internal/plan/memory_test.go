package plan

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/internal/stage"
)

// cpuRanks returns n ranks, each a process of its own with the given threads and budget.
func cpuRanks(n, threads int, budget int64) []Rank {
	r := rank("a", 0.1/float64(threads))
	r.Budget = memory.Budget{Bytes: budget, Source: "Options.Memory", Asked: true, Sharing: 1}
	r.Footprint, r.TileRows = stage.Footprint{Layer: 1, Threads: threads, Tile: 128}, threads*tileRows
	ranks := slices.Repeat([]Rank{r}, n)
	ranks[0].Budget.WithRoot = true
	return ranks
}

// square returns n layers of a width, with 32 edges a neuron and 8 bytes an edge.
func square(n, width int) []Layer {
	return slices.Repeat([]Layer{{In: width, Out: width, Neurons: width, Edges: 32 * width, GatherEdges: 32 * width, CPUBytes: 256 * width}}, n)
}

// planFor plans for a million inputs whose rows all stay live.
func planFor(layers []Layer, ranks []Rank, o Options) (Plan, error) {
	o.ElementBytes = 4
	return Make(layers, ranks, Sample{Inputs: 1e6, Rows: 100, Entries: 1000}, slices.Repeat([]LiveCount{{Live: 100, Distinct: 100, Densest: DensestRunRows}}, len(layers)), o)
}

func TestStagesAreCutByMemoryAsWellAsByTime(t *testing.T) {
	layers, ranks := square(100, 4096), cpuRanks(2, 1, 1<<30) // 1 MiB a layer
	p, err := planFor(layers, ranks, Options{})
	require.NoError(t, err)
	assert.InDelta(t, 50, p.Spans[0].End, 1)

	ranks[0].Budget.Bytes = 30 << 20
	p, err = planFor(layers, ranks, Options{})
	require.NoError(t, err)
	assert.InDelta(t, 22, p.Spans[0].End, 6)
	assert.LessOrEqual(t, p.Memory[0], int64(30<<20))
}

func TestBatchesAndThenThreadsAreGivenUp(t *testing.T) {
	on := func(budget int64) Plan {
		p, err := planFor(square(2, 1<<16), cpuRanks(1, 16, budget), Options{ReturnsActivations: true})
		require.NoError(t, err)
		return p
	}
	ample, tight, tighter := on(1<<40), on(400<<20), on(100<<20)
	assert.Equal(t, []int{16}, ample.Threads)
	assert.Less(t, tight.Batch, ample.Batch)
	assert.Less(t, tighter.Threads[0], tight.Threads[0])
}

func TestRowsThatDieLeaveRoomUnlessTheLiveOnesLieTogether(t *testing.T) {
	batch := func(inputs, densest int) int {
		p, err := Make(square(2, 1<<16), cpuRanks(2, 1, 200<<20), Sample{Inputs: inputs, Rows: 1000},
			slices.Repeat([]LiveCount{{Live: 64, Distinct: 64, Densest: densest}}, 2), Options{Batch: 1024, ElementBytes: 4})
		require.NoError(t, err)
		return p.Batch
	}
	spread, sorted, unknown := batch(50_000, 4), batch(50_000, DensestRunRows), batch(1e9, 4)
	assert.Equal(t, []int{8 * sorted, sorted}, []int{spread, unknown})
}

func TestAHugeBatchIsLoweredEvenWithMemoryToSpare(t *testing.T) {
	for asked, want := range map[int]int{7: 7, 10_000: 10_000, 2e9: 4096} {
		p, err := planFor(square(2, 1024), cpuRanks(2, 1, 1<<40), Options{Batch: asked, ReturnsActivations: true})
		require.NoError(t, err)
		assert.Equal(t, want, p.Batch)
	}
}

func TestALayerThatFitsNowhereIsNamed(t *testing.T) {
	layers := square(3, 16)
	layers[1].Out, layers[1].Neurons, layers[2].In = 1<<24, 1<<24, 1<<24
	err := Check(layers, cpuRanks(2, 1, 1<<30), Options{ElementBytes: 4})
	assert.ErrorContains(t, err, "layer 2 (neurons: 16777216, edges: 512) needs 4.")
	assert.ErrorContains(t, err, "a rank may use 1 GiB (Options.Memory); set Options.Memory to ")
}

// Every plan keeps within the budgets, and every remedy that a refusal names works.
func TestPlansFitAndRemediesWork(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	seen := map[string]int{}
	for range 400 {
		var layers []Layer
		for in := 1 << (4 + random.IntN(11)); len(layers) == 0 || random.IntN(25) > 0; in = layers[len(layers)-1].Out {
			l := square(1, 1<<(4+random.IntN(11)))[0]
			l.In, l.ContinuesBlock = in, len(layers) > 0 && random.IntN(5) == 0
			layers = append(layers, l)
		}
		n, threads, budget := 1+random.IntN(6), 1+random.IntN(8), int64(8+random.IntN(60))<<20
		o := Options{Stages: random.IntN(n + 1), ReturnsActivations: random.IntN(2) == 0, Batch: random.IntN(2) << random.IntN(20)}
		p, err := planFor(layers, cpuRanks(n, threads, budget), o)
		if err == nil {
			seen["fits"]++
			require.LessOrEqual(t, slices.Max(p.Memory), budget)
			require.Positive(t, min(p.Batch, p.InFlight, slices.Min(p.Threads)))
			for _, s := range p.Spans {
				require.False(t, layers[s.First].ContinuesBlock)
			}
			continue
		}
		for remedy, retry := range map[string]func(int) (Plan, error){
			`Options.Memory to (\d+)MiB`: func(x int) (Plan, error) { return planFor(layers, cpuRanks(n, threads, int64(x)<<20), o) },
			`Options.Stages to (\d+)`: func(x int) (Plan, error) {
				return planFor(layers, cpuRanks(n, threads, budget), Options{Stages: x, ReturnsActivations: o.ReturnsActivations})
			},
			`as (\d+) stages`: func(x int) (Plan, error) {
				return planFor(layers, cpuRanks(x, threads, budget), Options{ReturnsActivations: o.ReturnsActivations})
			},
		} {
			if m := regexp.MustCompile(remedy).FindStringSubmatch(err.Error()); m != nil {
				seen[remedy]++
				x, _ := strconv.Atoi(m[1])
				_, again := retry(x)
				require.NoError(t, again, "after: %v", err)
			}
		}
	}
	assert.Len(t, seen, 4, fmt.Sprint(seen))
}

func TestCopiesAreAdvisedAndTakenWhereTheyFit(t *testing.T) {
	layers := square(10, 4096)
	for budget, want := range map[int64]int{1 << 30: 1, 12 << 20: 2} {
		ranks := cpuRanks(8, 1, budget)
		usual, err := planFor(layers, ranks, Options{})
		require.NoError(t, err)
		auto, err := planFor(layers, ranks, Options{AutoStages: true})
		require.NoError(t, err)
		assert.Equal(t, []int{8, want, want}, []int{usual.Stages, usual.FasterStages, auto.Stages})
		assert.InEpsilon(t, usual.Forecast.Seconds()/auto.Forecast.Seconds(), usual.Speedup, 0.05)
		assert.Zero(t, auto.FasterStages)
	}

	// Every copy loads every layer, so copies don't pay when loading is slow.
	for i := range layers {
		layers[i].LoadSeconds = 100
	}
	auto, err := planFor(layers, cpuRanks(5, 1, 1<<30), Options{AutoStages: true})
	require.NoError(t, err)
	assert.Equal(t, 5, auto.Stages)
}

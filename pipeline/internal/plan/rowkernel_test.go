package plan

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// rowKernelRanks are CPUs that can skip zeros, and find the best classes.
func rowKernelRanks(n, threads int, budget int64) []Rank {
	ranks := cpuRanks(n, threads, budget)
	for i := range ranks {
		ranks[i].Footprint.BySource, ranks[i].Rates.SkipsZeros, ranks[i].MostBest = 1, true, 32
	}
	return ranks
}

// wideInputs is a layer of 8 MiB, whose copy for the row kernel takes as much again.
func wideInputs(features int) []Layer {
	k := RowKernel{Bytes: 8 << 20, InputBytes: 8 << 20}
	return []Layer{{In: features, Out: 256, Neurons: 256, Edges: 1 << 20, GatherEdges: 1 << 20, CPUBytes: 8 << 20, RowKernel: k}}
}

func TestSparseInputsTakeNoMemoryForTheirWidth(t *testing.T) {
	ranks, o := rowKernelRanks(1, 8, 100<<20), Options{ElementBytes: 4}
	var plans []Plan
	for _, features := range []int{100_000, 1_000_000} {
		p, err := planFor(wideInputs(features), ranks, o)
		require.NoError(t, err)
		plans = append(plans, p)
	}
	require.Equal(t, plans[0].Memory, plans[1].Memory)
	require.Equal(t, []int{8}, plans[1].Threads)
	require.Equal(t, []float64{8 << 20}, plans[1].BySource)

	// Fuller rows need tiles as wide as they are, which the sample must not be the first to find out.
	layers := wideInputs(1_000_000)
	require.NoError(t, Check(layers, ranks, o))
	require.NoError(t, CheckSample(layers, ranks, Sample{Rows: 10, Entries: 750}, o))
	require.ErrorContains(t, CheckSample(layers, ranks, Sample{Rows: 10, Entries: 100_000}, o), "not enough memory")
}

func TestCopiesOfWeightsGetOnlySpareMemory(t *testing.T) {
	layers := square(20, 4096) // 1 MiB a layer
	for i := range layers {
		layers[i].RowKernel.Bytes = 1 << 20
	}
	plans := map[int64]Plan{}
	for _, budget := range []int64{40 << 20, 1 << 30} {
		p, err := planFor(layers, rowKernelRanks(1, 1, budget), Options{})
		require.NoError(t, err)
		without, err := planFor(layers, cpuRanks(1, 1, budget), Options{})
		require.NoError(t, err)
		require.Equal(t, without.Batch, p.Batch)
		require.Greater(t, float64(p.Memory[0]), float64(without.Memory[0])+p.BySource[0])
		require.LessOrEqual(t, p.Memory[0], budget)
		plans[budget] = p
	}
	require.Equal(t, []float64{20 << 20}, plans[1<<30].BySource)
	require.Less(t, plans[40<<20].BySource[0], float64(10<<20))
}

func TestLayersThatSkipZerosAreCheaper(t *testing.T) {
	layers, counts := square(20, 1024), slices.Repeat([]LiveCount{{Live: 100, Distinct: 100}}, 20)
	for i := range 10 {
		layers[10+i].RowKernel, counts[9+i].Zeros = RowKernel{Bytes: 1, Saving: 0.9, Cost: 10}, 0.99
	}
	cut := func(ranks []Rank) int {
		p, err := Make(layers, ranks, Sample{Inputs: 1e6, Rows: 100, Entries: 1000}, counts, Options{ElementBytes: 4})
		require.NoError(t, err)
		return p.Spans[0].End
	}
	require.Equal(t, []int{10, 6}, []int{cut(cpuRanks(2, 1, 1<<30)), cut(rowKernelRanks(2, 1, 1<<30))})
}

func TestBestClassesTakeNoMemoryForTheRest(t *testing.T) {
	memory := func(classes, top int) int64 {
		layers := square(2, 512)
		layers[1].Out, layers[1].Neurons, layers[1].Window = classes, classes, 1<<14
		p, err := planFor(layers, rowKernelRanks(1, 64, 1<<40), Options{Top: top, Batch: 4096})
		require.NoError(t, err)
		require.Equal(t, maxSampleRows, SampleRows(1e6, layers, cpuRanks(1, 1, 1<<40), Options{ElementBytes: 4}))
		return p.Memory[0]
	}
	require.Equal(t, memory(50_000, 5), memory(500_000, 5))
	require.Greater(t, memory(500_000, 33), int64(4096*500_000*4), "the host finds more classes than a device can")
}

func TestALayerInPlaceHasSpareSlots(t *testing.T) {
	layers := square(1, 1024)
	layers[0].Slots = 1100
	m := newMemoryModel(layers, nil, Options{ElementBytes: 4})
	require.Equal(t, 1100.0, m.widths.over(m.all()))
}

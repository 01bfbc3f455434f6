package plan

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/internal/topology"
)

const depth, tileRows = 40, 16

// rank returns a rank on the named host, with the given time for each edge.
func rank(host string, nanoseconds float64) Rank {
	return Rank{
		Site: topology.Site{Host: topology.Host{Name: host}, Cores: 1024}, Budget: memory.Budget{Bytes: 1 << 40},
		Info:  stage.Info{Name: "cpu", Depth: 1, TileRows: tileRows},
		Rates: cpuRates(nanoseconds*1e-9, nanoseconds*1e-9), Handover: Handover{Activation: 1.5e-9}, MaxJobRows: 1 << 15,
	}
}

// cpuRates returns a CPU's rates at 32 edges a neuron, given each kernel's time for an edge alone.
func cpuRates(block, gather float64) Rates {
	return Rates{
		Block: everywhere(block + gather/16), Gather: everywhere(gather + gather/16),
		Move: 4 * gather, Visit: 5 * gather, Entry: 16 * gather, ToHost: 32 * gather, FromHost: 32 * gather, Job: 200e-6,
	}
}

func everywhere(rate float64) [MaxShapes]float64 { return [...]float64{rate, rate, rate} }

// even plans for equal layers, and for inputs whose rows all stay live and distinct.
func even(inputs int, o Options, ranks ...Rank) Plan {
	layers := slices.Repeat([]Layer{{In: 1024, Out: 1024, Neurons: 1024, BlockEdges: 32 << 10}}, depth)
	o.ElementBytes = 4
	p, err := Make(layers, ranks, Sample{Inputs: inputs, Rows: 10}, slices.Repeat([]LiveCount{{Live: 10, Distinct: 10, Densest: 10}}, depth), o)
	if err != nil {
		panic(err)
	}
	return p
}

func TestASlowerHostGetsFewerLayers(t *testing.T) {
	assert.Equal(t, []Span{{0, 10}, {10, 40}}, even(1000, Options{}, rank("a", 3), rank("b", 1)).Spans)
}

func TestRanksBeyondWholeCopiesAreIdle(t *testing.T) {
	p := even(1000, Options{Stages: 2}, slices.Repeat([]Rank{rank("a", 1)}, 5)...)
	assert.Equal(t, 2, p.Copies())
	assert.Equal(t, []int{1, 0, 3, 0}, []int{p.Next(0), p.Next(1), p.Next(2), p.Next(3)})
	assert.True(t, p.SpanOf(4).Empty())
}

func TestBatchesAreWholeTilesAndGrowWithTheInputs(t *testing.T) {
	two := []Rank{rank("a", 1), rank("a", 1)}
	few, many := even(1000, Options{}, two...).Batch, even(100_000, Options{}, two...).Batch
	assert.Less(t, few, many)
	assert.Equal(t, []int{0, 0}, []int{few % tileRows, many % tileRows})
	assert.Equal(t, 7, even(1000, Options{Batch: 7}, two...).Batch)
}

func TestThePlansOwnBatchMayBeAskedFor(t *testing.T) {
	layers := slices.Repeat([]Layer{{In: 4096, Out: 4096, Neurons: 4096, BlockEdges: 128 << 10}}, depth)
	live := slices.Repeat([]LiveCount{{Live: 30, Distinct: 30, Densest: 30}}, depth)
	live[0] = LiveCount{Live: 1000, Distinct: 1000, Densest: 1000}
	cpu := rank("a", 1)
	cpu.Footprint.Threads = 1
	batch := func(asked int) int {
		p, err := Make(layers, []Rank{cpu}, Sample{Inputs: 60_000, Rows: 1000, Entries: 2_000_000}, live, Options{ElementBytes: 4, Batch: asked})
		assert.NoError(t, err)
		return p.Batch
	}
	own := batch(0)
	assert.Equal(t, own, batch(own))
	assert.Equal(t, own, batch(1<<30))
}

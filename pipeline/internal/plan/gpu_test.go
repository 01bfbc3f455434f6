package plan

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/stage"
)

// These estimate an H100's seconds for one activation.
const (
	move     = 2.7e-12 // at 3 TB/s, read and written
	peerCopy = 20e-12  // at 200 GB/s
	// Each of two stages bears half of a handover.
	direct      = (move + peerCopy) / 2
	throughHost = 1.5e-9
)

// gpuRanks returns ranks that compute at speed times an H100's estimated rates.
func gpuRanks(n int, speed, handover float64) []Rank {
	r := rank("a", 0)
	r.Info, r.Footprint = stage.Info{Name: "gpu", Depth: 2, TileRows: 128}, stage.Footprint{Layer: 1, Own: 50 << 30}
	r.Rates = Rates{Block: everywhere(0.11e-12), Gather: everywhere(0.25e-12), Move: move, Entry: 4e-12, Job: 50e-6}.Slowed(1 / speed)
	r.Handover = Handover{Activation: handover, Batch: 5e-6}
	return slices.Repeat([]Rank{r}, n)
}

// A gpuCase is a network, what its sample showed, and how much faster some GPUs must be than one.
type gpuCase struct {
	layers  []Layer
	sample  Sample
	counts  []LiveCount
	gpus    int
	speedup float64
}

func gpuCases() map[string]gpuCase {
	undying := func(layers, width, degree int) gpuCase {
		l := Layer{In: width, Out: width, Neurons: width, Edges: degree * width, GatherEdges: degree * width}
		sample := Sample{Inputs: 60_000, Rows: 1024, Entries: 1024 * width / 10}
		return gpuCase{slices.Repeat([]Layer{l}, layers), sample, slices.Repeat([]LiveCount{{Live: 1024, Distinct: 1024, Densest: 64}}, layers), 4, 3.6}
	}
	layers, sample, counts := largestChallengeFacts()
	return map[string]gpuCase{
		"random 1024 × 120":     undying(120, 1024, 32),
		"4096 × 24, 90% pruned": undying(24, 4096, 410),
		"65536 × 1920":          {layers, sample, counts, 8, 6.5},
	}
}

func (c gpuCase) plan(t *testing.T, ranks []Rank, o Options) (_ Plan, speedup float64) {
	o.ElementBytes = 4
	p, err := Make(c.layers, ranks, c.sample, c.counts, o)
	require.NoError(t, err)
	return p, c.speedupOf(&p, ranks)
}

// speedupOf returns how many times as fast as one GPU a plan takes inputs, once its pipeline is full.
func (c gpuCase) speedupOf(p *Plan, ranks []Rank) float64 {
	m := newTimeModel(c.sample, c.layers, c.counts, &ranks[0].Rates)
	var whole, slowest float64
	for i, s := range p.Spans[:p.Stages] {
		kernels := m.spanSeconds(s, &ranks[i].Rates)
		whole, slowest = whole+kernels, max(slowest, kernels+m.handovers(ranks, i, s))
	}
	return whole / slowest * float64(p.Copies())
}

func TestAPipelineOfGPUsScales(t *testing.T) {
	for name, c := range gpuCases() {
		for _, speed := range []float64{0.5, 1, 2} {
			t.Run(fmt.Sprint(name, " at ", speed), func(t *testing.T) {
				p, speedup := c.plan(t, gpuRanks(c.gpus, speed, direct/speed), Options{})
				t.Logf("%.2f times one GPU, with %v", speedup, p.Spans)
				require.Equal(t, c.gpus, p.Stages)
				require.GreaterOrEqual(t, speedup, c.speedup)

				// A link that stays as it is must not unbalance the kernels, which its copies overlap.
				ranks := gpuRanks(c.gpus, speed, peerCopy)
				p, _ = c.plan(t, ranks, Options{})
				require.Equal(t, c.gpus, p.Stages)
				require.GreaterOrEqual(t, c.speedupOf(&p, gpuRanks(c.gpus, speed, 0)), c.speedup)
			})
		}
	}
}

func TestGPUsAreNotCutAtALoss(t *testing.T) {
	c := gpuCases()["random 1024 × 120"]
	for _, speed := range []float64{0.5, 1, 2} {
		p, speedup := c.plan(t, gpuRanks(4, speed, throughHost), Options{})
		require.Equal(t, 1, p.Stages)
		require.InDelta(t, 4, speedup, 1e-9)
	}

	p, _ := c.plan(t, gpuRanks(4, 1, throughHost), Options{Stages: 4})
	require.Equal(t, []int{4, 0}, []int{p.Stages, p.FasterStages}, "a number that was asked for is kept, and so short a run gets no advice")
	long := c
	long.sample.Inputs *= 1000
	p, _ = long.plan(t, gpuRanks(4, 1, throughHost), Options{Stages: 4})
	require.Equal(t, []int{4, 1}, []int{p.Stages, p.FasterStages})

	// Only the middle link is slow, so two pipelines of two stages avoid it.
	ranks := gpuRanks(4, 1, direct)
	ranks[1].Handover.Activation = throughHost
	p, speedup := c.plan(t, ranks, Options{})
	require.LessOrEqual(t, p.Stages, 2)
	require.Greater(t, speedup, 3.6)
}

func TestCutsFollowEachLink(t *testing.T) {
	ranks := gpuRanks(3, 1, direct)
	ranks[1].Handover.Activation = 20 * direct
	p, _ := gpuCases()["random 1024 × 120"].plan(t, ranks, Options{Stages: 3})
	require.Greater(t, p.Spans[0].End, 50, "the first stage has only the fast link")
}

func TestEachLayerCostsWhatItsShapeDid(t *testing.T) {
	layers := slices.Concat(square(8, 1024), square(4, 4096), square(1, 4100))
	block, gather := Shapes(layers)
	require.Empty(t, block)
	require.Equal(t, []Shape{{In: 4096, Out: 4096, Degree: 32}, {In: 1024, Out: 1024, Degree: 32}}, gather)

	rates := Rates{Gather: [MaxShapes]float64{5, 1}}
	m := newTimeModel(Sample{}, layers, make([]LiveCount, len(layers)), &rates)
	require.Equal(t, []float64{32 * 1024, 5 * 32 * 4100}, []float64{m.seconds(1, &rates, 0), m.seconds(12, &rates, 0)})
}

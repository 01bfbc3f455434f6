package plan

import (
	"cmp"
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/topology"
)

// A Plan says what each rank does. Rank r runs stage r%Stages of copy r/Stages.
type Plan struct {
	Stages int
	// Spans has the layers of each rank that belongs to a whole copy.
	Spans []Span
	// MergeBefore lists the layers before which folding looks for identical rows.
	MergeBefore []int
	// Batch is the input rows in a batch, and Window the batches in flight in a copy.
	Batch, Window int
}

// Copies returns how many copies of the pipeline share the inputs.
func (p *Plan) Copies() int { return len(p.Spans) / p.Stages }

// SpanOf returns a rank's layers, which are none if it is idle.
func (p *Plan) SpanOf(rank int) Span {
	if rank >= len(p.Spans) {
		return Span{}
	}
	return p.Spans[rank]
}

// Next returns the rank to which a rank's results go.
func (p *Plan) Next(rank int) int {
	if (rank+1)%p.Stages == 0 {
		return 0
	}
	return rank + 1
}

// Make plans a pipeline of at least one layer and one rank. counts has an entry for each layer.
func Make(layers []Layer, ranks []Rank, s Sample, counts []LiveCount, o Options) Plan {
	m := newModel(s, layers, counts)
	ranks = evenOutRates(ranks)
	links := 0
	for _, l := range layers {
		if !l.Joined {
			links++
		}
	}
	p := Plan{Stages: min(cmp.Or(o.Stages, len(ranks)), links), MergeBefore: m.mergeBefore}
	copies := slices.Collect(slices.Chunk(ranks[:len(ranks)/p.Stages*p.Stages], p.Stages))
	// The batch size depends on the cuts, and the cuts a little on the batch size.
	// So cut as if batches were huge, choose the size, and cut again.
	if p.Batch = o.Batch; p.Batch == 0 {
		p.Spans = cutAll(m, copies, math.MaxInt)
		p.Batch = p.chooseBatch(m, ranks, o)
	}
	p.Spans = cutAll(m, copies, p.Batch)

	for _, stages := range copies {
		// A stage needs a batch for each job that it runs at once, and one that waits.
		// One more between each two stages absorbs small differences in their pace.
		window := p.Stages - 1
		for _, rank := range stages {
			window += rank.Depth + 1
		}
		p.Window = max(p.Window, window)
	}
	return p
}

// cutAll returns the layers of each rank of each copy of the pipeline.
func cutAll(m *model, copies [][]Rank, batch int) (spans []Span) {
	for _, stages := range copies {
		cost := func(stage, layer int) float64 {
			// On average, the last tile of a batch is half empty.
			return m.seconds(layer, stages[stage].Rates, float64(stages[stage].TileRows)/2/float64(batch))
		}
		spans = append(spans, partition(len(m.layers), len(stages), cost, m.handOver)...)
	}
	return spans
}

// evenOutRates gives devices of one name on one host the best rates that any of them
// showed, since what differs between them is noise.
func evenOutRates(ranks []Rank) []Rank {
	type kind struct {
		host topology.Host
		name string
	}
	best := map[kind]Rates{}
	for _, rank := range ranks {
		r, seen := best[kind{rank.Host, rank.Name}]
		if !seen {
			r = rank.Rates
		}
		best[kind{rank.Host, rank.Name}] = Rates{min(r.Block, rank.Rates.Block), min(r.Gather, rank.Rates.Gather)}
	}
	ranks = slices.Clone(ranks)
	for i, rank := range ranks {
		ranks[i].Rates = best[kind{rank.Host, rank.Name}]
	}
	return ranks
}

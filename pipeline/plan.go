package pipeline

import (
	"cmp"
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/topology"
)

// A plan says what each rank does. Rank r runs stage r%Stages of copy r/Stages.
type plan struct {
	Stages int
	// Spans has the layers of each rank that belongs to a whole copy.
	Spans []span
	// Checks lists the layers before which folding looks for identical rows.
	Checks []int
	// Batch is the input rows in a batch, and Window the batches in flight in a copy.
	Batch, Window int
	Tracing       bool
}

func (p *plan) copies() int { return len(p.Spans) / p.Stages }

// spanOf returns a rank's layers, which are none if it is idle.
func (p *plan) spanOf(rank int) span {
	if rank >= len(p.Spans) {
		return span{}
	}
	return p.Spans[rank]
}

// next returns the rank to which a rank's results go.
func (p *plan) next(rank int) int {
	if (rank+1)%p.Stages == 0 {
		return 0
	}
	return rank + 1
}

// wishes are the options that bear on a plan.
type wishes struct {
	stages, batch int
	values        bool // whether the last layer's activations are wanted
	elementBytes  int
}

func makePlan(m *model, members []member, w wishes) plan {
	members = evenOutRates(members)
	p := plan{Stages: min(cmp.Or(w.stages, len(members)), len(m.layers)), Checks: m.checks}
	teams := slices.Collect(slices.Chunk(members[:len(members)/p.Stages*p.Stages], p.Stages))
	// The batch size depends on the cuts, and they a little on it.
	if p.Batch = w.batch; p.Batch == 0 {
		p.Spans = cutAll(m, teams, math.MaxInt)
		p.Batch = p.chooseBatch(m, members, w)
	}
	p.Spans = cutAll(m, teams, p.Batch)

	for _, team := range teams {
		// Each stage has its jobs, one batch ready for when a job ends, and
		// between stages one more to even out their pace.
		window := p.Stages - 1
		for _, member := range team {
			window += member.Depth + 1
		}
		p.Window = max(p.Window, window)
	}
	return p
}

// cutAll returns the layers of each member of each copy of the pipeline.
func cutAll(m *model, teams [][]member, batch int) (spans []span) {
	for _, team := range teams {
		cost := func(stage, layer int) float64 {
			// On average, the last tile of a batch is half empty.
			return m.seconds(layer, team[stage].Rates, float64(team[stage].TileRows)/2/float64(batch))
		}
		spans = append(spans, partition(len(m.layers), len(team), cost, m.handOver)...)
	}
	return spans
}

// evenOutRates gives like devices on one host the best rates that any of them
// showed, since what differs between them is noise.
func evenOutRates(members []member) []member {
	type kind struct {
		host topology.Host
		name string
	}
	best := map[kind]rates{}
	for _, m := range members {
		r, seen := best[kind{m.Host, m.Name}]
		if !seen {
			r = m.Rates
		}
		best[kind{m.Host, m.Name}] = rates{min(r.Block, m.Rates.Block), min(r.Gather, m.Rates.Gather)}
	}
	members = slices.Clone(members)
	for i, m := range members {
		members[i].Rates = best[kind{m.Host, m.Name}]
	}
	return members
}

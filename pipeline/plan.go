package pipeline

import (
	"cmp"
	"math"
	"slices"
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
	for team := range slices.Chunk(members[:len(members)/p.Stages*p.Stages], p.Stages) {
		cost := func(stage, layer int) float64 { return m.seconds(layer, team[stage].Rates) }
		p.Spans = append(p.Spans, partition(len(m.layers), p.Stages, cost, m.handOver)...)

		// Each stage has its jobs, one batch ready for when a job ends, and
		// between stages one more to even out their pace.
		window := p.Stages - 1
		for _, member := range team {
			window += member.Depth + 1
		}
		p.Window = max(p.Window, window)
	}
	if p.Batch = w.batch; p.Batch == 0 {
		p.Batch = p.chooseBatch(m, members, w)
	}
	return p
}

// evenOutRates gives like devices on one host the best rates that any of them
// showed, since what differs between them is noise.
func evenOutRates(members []member) []member {
	type kind struct{ host, name string }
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

const (
	// batchSeconds bounds a stage's time on one batch, so that progress shows
	// and a run can stop soon when asked to.
	batchSeconds = 4
	// batchBytes bounds a batch in host memory, for each tile's worth of 32 rows
	// that the widest device computes at once.
	batchBytes = 16 << 20
	// fullTiles is how many tiles make a job in which a part-filled one hardly matters.
	fullTiles = 32
)

// chooseBatch weighs two losses. Each batch ends in a part-filled tile, which
// favours large batches. Ranks idle while the pipeline fills and drains, which
// favours small ones.
func (p *plan) chooseBatch(m *model, members []member, w wishes) int {
	rows, tileRows := math.Inf(1), 0
	var thinness, slowest float64
	for rank, s := range p.Spans {
		member := &members[rank]
		var seconds, perLiveRow float64
		for layer := s.First; layer < s.End; layer++ {
			seconds += m.seconds(layer, member.Rates)
			perLiveRow += m.seconds(layer, member.Rates) / m.live[layer]
		}
		// A tile's worth of rows in this stage costs as much as this many inputs.
		thinness = max(thinness, float64(member.TileRows)*perLiveRow/seconds)
		slowest, tileRows = max(slowest, seconds), max(tileRows, member.TileRows)
		rows = min(rows, float64(member.BatchRows)/m.live[s.First])
	}

	rows = min(rows, fullTiles*thinness, max(batchSeconds/slowest, 2*thinness))
	if ranks := len(p.Spans); ranks > 1 && m.sample.Inputs > 0 {
		// The sum of thinness/2/rows and (ranks-1)·rows/inputs is least here.
		rows = min(rows, math.Sqrt(thinness/2*float64(m.sample.Inputs)/float64(ranks-1)))
	}
	budget := batchBytes * math.Sqrt(max(float64(tileRows)/32, 1))
	rows = min(rows, budget/(p.heldValues(m, w)*float64(w.elementBytes)))
	return max(int(rows)/tileRows, 1) * tileRows
}

// heldValues returns the most numbers for each input row that a batch holds in
// host memory at any point.
func (p *plan) heldValues(m *model, w wishes) float64 {
	// The sample may mislead, so never count on more than this many rows dying.
	const leastLive = 1.0 / 32
	dense := func(layer, width int) float64 { return max(m.live[layer], leastLive) * float64(width) }

	held := 1.0
	if p.copies() > 1 {
		held = 2 * m.entries()
	}
	for _, s := range p.Spans {
		if s.First > 0 {
			held = max(held, dense(s.First, m.layers[s.First-1].Neurons))
		}
	}
	for _, layer := range p.Checks {
		held = max(held, dense(layer, m.layers[layer-1].Neurons))
	}
	if last := len(m.layers); w.values {
		held = max(held, dense(last, m.layers[last-1].Out))
	}
	return held
}

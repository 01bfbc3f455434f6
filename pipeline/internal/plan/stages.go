package plan

import "slices"

// minSpeedup is how many times as fast another number of stages must be before the plan
// advises it. The time model can't tell smaller differences.
const minSpeedup = 1.05

// minSaving is how many seconds it must also save a run of known length. In a shorter
// run, the difference may come from noise in the timings alone.
const minSaving = 1

// fastest makes rough plans with other numbers of stages, and returns the fastest among them
// and best, which may be nil. It tries every number up to tryAll, then roughly doubles the last
// that fitted, and ends with the largest. The numbers in between change the time too little to
// be worth planning.
func (pl *planner) fastest(best *Plan) *Plan {
	const tryAll = 4
	given, last := 0, 0
	if best != nil {
		given = best.Stages
	}
	counts := pl.stageCounts()
	for i, stages := range counts {
		if stages == given || stages > tryAll && stages < 2*last && i < len(counts)-1 {
			continue
		}
		if p := pl.plan(stages, rough); p != nil {
			if last = stages; best == nil || pl.prefers(p, best) {
				best = p
			}
		}
	}
	return best
}

// prefers reports whether a is the faster plan. One that cuts at a loss is taken only if the other does too.
func (pl *planner) prefers(a, b *Plan) bool {
	if loses := pl.cutsGPUsAtALoss(b); loses != pl.cutsGPUsAtALoss(a) {
		return loses
	}
	return a.Forecast.Seconds() < b.Forecast.Seconds()
}

// stageCounts lists, in ascending order, the most stages that each number of copies allows.
func (pl *planner) stageCounts() (counts []int) {
	for copies := len(pl.ranks); copies > 0; copies-- {
		counts = append(counts, min(len(pl.ranks)/copies, pl.blocks))
	}
	return slices.Compact(counts)
}

// cutsGPUsAtALoss reports whether a plan has a cut beside a GPU that costs more than it gains. That
// is so if the two stages would take no longer as one, on the faster of their devices.
func (pl *planner) cutsGPUsAtALoss(p *Plan) bool {
	for rank := 1; rank < len(p.Spans); rank++ {
		a, b := p.Spans[rank-1], p.Spans[rank]
		from, to := &pl.ranks[rank-1], &pl.ranks[rank]
		if b.First == 0 || !from.isGPU() && !to.isGPU() {
			continue
		}
		both := Span{a.First, b.End}
		joined := min(pl.time.spanSeconds(both, &from.Rates), pl.time.spanSeconds(both, &to.Rates))
		apart := max(pl.time.spanSeconds(a, &from.Rates), pl.time.spanSeconds(b, &to.Rates)) + pl.time.handover(pl.ranks, rank, b.First)
		if joined <= apart {
			return true
		}
	}
	return false
}

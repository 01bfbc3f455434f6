package plan

import "slices"

// worthSaying is how many times faster another number of stages must be to be
// advised. The model is no more exact than that.
const worthSaying = 1.05

// fastest plans other numbers of stages, and returns the fastest of those and a given
// plan, which may be nil. It tries the fewest that fit, then about twice as many and so
// on, and the most. Between those, the time changes too little to repay the planning.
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
			if last = stages; best == nil || p.Forecast.Seconds() < best.Forecast.Seconds() {
				best = p
			}
		}
	}
	return best
}

// stageCounts lists, in ascending order, the most stages that each number of copies allows.
func (pl *planner) stageCounts() (counts []int) {
	for copies := len(pl.ranks); copies > 0; copies-- {
		counts = append(counts, min(len(pl.ranks)/copies, pl.links))
	}
	return slices.Compact(counts)
}

package plan

import "slices"

// minSpeedup is how many times as fast another number of stages must be before the plan
// advises it. The time model can't tell smaller differences.
const minSpeedup = 1.05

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
		counts = append(counts, min(len(pl.ranks)/copies, pl.blocks))
	}
	return slices.Compact(counts)
}

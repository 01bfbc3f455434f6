package plan

import "slices"

const (
	// mostAlternatives bounds the other numbers of stages that are planned for comparison.
	mostAlternatives = 6
	// worthSaying is how many times faster another number of stages must be to be
	// advised. The model is no more exact than that.
	worthSaying = 1.05
)

// fastest plans other numbers of stages, and returns the fastest of those and a given
// plan, which may be nil. More stages cost more hand-overs and fill more slowly, so
// beyond the fewest that fit they help only to use up ranks, or to load sooner.
func (pl *planner) fastest(best *Plan) *Plan {
	given, tried := 0, 0
	if best != nil {
		given = best.Stages
	}
	counts := pl.stageCounts()
	for i, stages := range counts {
		if stages == given || tried >= mostAlternatives && i < len(counts)-1 {
			continue
		}
		if p := pl.plan(stages); p != nil {
			if tried++; best == nil || p.Forecast.Seconds() < best.Forecast.Seconds() {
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

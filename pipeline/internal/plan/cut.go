package plan

import (
	"math"
	"slices"
)

// An effort is how much slower than the best cuts those that are found may be. Rough
// ones are enough to compare plans, and take much less time where there are many ranks.
type effort float64

const (
	exact effort = 0
	rough effort = 0.02
)

// cut returns the layers of each rank of each copy of the pipeline, or nil if some copy can't hold them.
func (pl *planner) cut(ranks []Rank, stages int, sh shape, e effort, cost func(r *Rank, layer int) float64) (spans []Span) {
	var last []Rank
	var cuts []Span
	for these := range slices.Chunk(ranks[:len(ranks)/stages*stages], stages) {
		holds := func(stage int, s Span) bool { return pl.holds(&these[stage], s, stages, sh) }
		suits := last != nil
		for i := 0; suits && i < stages; i++ {
			suits = (these[i] == last[i] || e == rough && these[i].Name == last[i].Name) && holds(i, cuts[i])
		}
		if !suits {
			if !mayHold(len(pl.layers), stages, holds) {
				return nil
			}
			last = these
			cuts = partition(len(pl.layers), stages, float64(e), func(stage, layer int) float64 { return cost(&these[stage], layer) }, pl.handOver, holds)
		}
		if cuts == nil {
			return nil
		}
		spans = append(spans, cuts...)
	}
	return spans
}

// mayHold is a quick test that [partition] could succeed: stages that each take all they can reach the end.
func mayHold(layers, stages int, holds func(stage int, s Span) bool) bool {
	end := layers
	for end > 0 && !holds(0, Span{0, end}) {
		end--
	}
	for stage := 1; stage < stages && end > 0; stage++ {
		for first := end; end < layers && holds(stage, Span{first, end + 1}); {
			end++
		}
	}
	return end == layers
}

func (pl *planner) handOver(layer int) float64 {
	switch {
	case pl.time != nil:
		return pl.time.handOver(layer)
	case layer < len(pl.layers) && pl.layers[layer].Joined:
		return math.Inf(1)
	}
	return 0
}

package plan

import (
	"math"
	"slices"
)

// A cutTolerance is the fraction by which the cuts found may be slower than the best ones.
// Rough cuts are good enough to compare plans, and much quicker to find on many ranks.
type cutTolerance float64

const (
	exact cutTolerance = 0
	rough cutTolerance = 0.02
)

// cut returns each rank's layers, for all copies of the pipeline, or nil if some copy can't
// hold the network. A copy reuses the cuts of the one before it if their ranks are alike.
func (pl *planner) cut(ranks []Rank, stages int, size sizing, tolerance cutTolerance, cost func(r *Rank, layer int) float64) (spans []Span) {
	var last []Rank
	var cuts []Span
	for these := range slices.Chunk(ranks[:len(ranks)/stages*stages], stages) {
		canHold := func(stage int, s Span) bool { return pl.canHold(&these[stage], s, stages, size) }
		reusable := last != nil
		for i := 0; reusable && i < stages; i++ {
			reusable = (these[i] == last[i] || tolerance == rough && these[i].Name == last[i].Name) && canHold(i, cuts[i])
		}
		if !reusable {
			if !mayHold(len(pl.layers), stages, canHold) {
				return nil
			}
			last = these
			cuts = partition(len(pl.layers), stages, float64(tolerance),
				func(stage, layer int) float64 { return cost(&these[stage], layer) },
				func(stage, layer int) float64 { return pl.handover(these, stage, layer) }, canHold)
		}
		if cuts == nil {
			return nil
		}
		spans = append(spans, cuts...)
	}
	return spans
}

// mayHold is a quick test of whether [partition] could succeed. It gives each stage in
// turn as many layers as fit, and reports whether that uses up the layers.
func mayHold(layers, stages int, canHold func(stage int, s Span) bool) bool {
	end := layers
	for end > 0 && !canHold(0, Span{0, end}) {
		end--
	}
	for stage := 1; stage < stages && end > 0; stage++ {
		for first := end; end < layers && canHold(stage, Span{first, end + 1}); {
			end++
		}
	}
	return end == layers
}

// handover is the cost of a cut at which a stage begins with a layer. It is infinite inside a residual
// block, which forbids a cut there. With no time model, any other cut is free.
func (pl *planner) handover(ranks []Rank, stage, layer int) float64 {
	switch {
	case layer < len(pl.layers) && pl.layers[layer].ContinuesBlock:
		return math.Inf(1)
	case pl.time == nil:
		return 0
	}
	return pl.time.handover(ranks, stage, layer)
}

package plan

import "math"

// partition cuts layers into stages of at least one layer each, so that the
// costliest stage costs as little as it can. A stage costs the sum of
// cost(stage, layer) over its layers, plus cut(layer) at each of its two ends.
func partition(layers, stages int, cost func(stage, layer int) float64, cut func(layer int) float64) []Span {
	// starts[s][end] is where stage s begins if it ends at end, or -1.
	starts := make([][]int32, stages)
	for s := range starts {
		starts[s] = make([]int32, layers+1)
	}
	// fits reports whether some cuts keep every stage within limit, and leaves them in starts.
	fits := func(limit float64) bool {
		for s := range starts {
			// Of the places where this stage can begin, one is the cheapest for
			// every later end, so a single sweep that tracks it is enough.
			cheapest, begin := math.Inf(1), -1
			starts[s][0] = -1
			for i := range layers {
				if reached := s == 0 && i == 0 || s > 0 && starts[s-1][i] >= 0; reached && cut(i) <= cheapest {
					cheapest, begin = cut(i), i
				}
				cheapest += cost(s, i)
				if starts[s][i+1] = int32(begin); cheapest+cut(i+1) > limit {
					starts[s][i+1] = -1
				}
			}
		}
		return starts[stages-1][layers] >= 0
	}

	// Non-negative floats are ordered as their bits are, so this bisection is exact.
	low, high := uint64(0), math.Float64bits(math.MaxFloat64)
	for low < high {
		if mid := low + (high-low)/2; fits(math.Float64frombits(mid)) {
			high = mid
		} else {
			low = mid + 1
		}
	}
	fits(math.Float64frombits(high))

	spans := make([]Span, stages)
	for s, end := stages-1, layers; s >= 0; s-- {
		spans[s] = Span{int(starts[s][end]), end}
		end = spans[s].First
	}
	return spans
}

package plan

import "math"

// partition cuts layers into stages of at least one layer each, so that the
// costliest stage costs as little as it can, to within a relative tolerance. A stage costs
// the sum of cost(stage, layer) over its layers, plus cut(layer) at each of its two ends.
//
// Each stage must hold its span, and the result is nil if no cuts allow that. If any
// stage but the first holds a span, it must hold every part of it.
func partition(layers, stages int, tolerance float64, cost func(stage, layer int) float64, cut func(layer int) float64, holds func(stage int, s Span) bool) []Span {
	c := cutter{cuts: make([]float64, layers+1), queue: make([]int32, layers)}
	for layer := range c.cuts {
		c.cuts[layer] = cut(layer)
	}
	// Every other stage needs a layer, so stage s lies within s up to s+reach.
	reach := layers - stages + 1
	for s := range stages {
		table, first := make([]ending, reach+1), s
		for i := 1; i <= reach; i++ {
			if s == 0 {
				if first = 0; !holds(0, Span{0, i}) {
					first = i
				}
			}
			for s > 0 && first < s+i && !holds(s, Span{first, s + i}) {
				first++
			}
			table[i] = ending{sum: table[i-1].sum + cost(s, s+i-1), earliest: int32(first - s)}
		}
		c.tables = append(c.tables, table)
	}

	// This is bisection, but each bound moves on to the cost of a real stage, so
	// that the two soon meet (Pınar and Aykanat, 2004).
	var best []Span
	for low, high, limit := 0.0, math.Inf(1), math.MaxFloat64; low*(1+tolerance) < high; {
		if spans, bound := c.within(limit); spans != nil {
			best, high = spans, bound
		} else {
			low = bound
		}
		if limit = low + (high-low)/2; limit >= high {
			limit = low
		}
	}
	return best
}

// An ending describes stage s if it ends at layer s+i, where i is its place in a table.
type ending struct {
	sum      float64 // of the costs of layers s up to s+i
	earliest int32   // the least i at which it can begin and still hold its layers
	begin    int32   // the i at which it begins under the latest limit, or -1
	cost     float64 // from there
}

type cutter struct {
	cuts   []float64
	tables [][]ending // by stage
	queue  []int32
}

// within returns cuts that keep every stage within a limit, and the cost of the costliest.
// If there are none, it returns the least limit at which there might be.
func (c *cutter) within(limit float64) (spans []Span, bound float64) {
	bound = math.Inf(1)
	for s, table := range c.tables {
		cuts := c.cuts[s:]
		opening := func(i int32) float64 { return cuts[i] - table[i].sum }
		// The queue holds the places where this stage can begin, cheapest first. One is
		// dropped once a later one is as cheap, or the stage would grow too large.
		queue := c.queue[:0]
		for i := int32(1); int(i) < len(table); i++ {
			if at := i - 1; s == 0 && at == 0 || s > 0 && c.tables[s-1][i].begin >= 0 {
				for len(queue) > 0 && opening(queue[len(queue)-1]) >= opening(at) {
					queue = queue[:len(queue)-1]
				}
				queue = append(queue, at)
			}
			e := &table[i]
			for s > 0 && len(queue) > 0 && queue[0] < e.earliest {
				queue = queue[1:]
			}
			if e.begin = -1; len(queue) == 0 || queue[0] < e.earliest {
				continue
			}
			if e.cost = opening(queue[0]) + e.sum + cuts[i]; e.cost <= limit {
				e.begin = queue[0]
			} else {
				bound = min(bound, e.cost)
			}
		}
	}

	spans = make([]Span, len(c.tables))
	costliest := 0.0
	for s, end := len(spans)-1, len(c.cuts)-1; s >= 0; s-- {
		e := c.tables[s][end-s]
		if e.begin < 0 {
			return nil, bound
		}
		spans[s], costliest = Span{s + int(e.begin), end}, max(costliest, e.cost)
		end = spans[s].First
	}
	return spans, costliest
}

package plan

import "math"

// partition cuts layers into stages of at least one layer each, and minimizes the cost of
// the costliest stage, to within a relative tolerance. A stage's cost is the sum of
// cost(stage, layer) over its layers, plus cut(stage, layer) for its first layer and for the next stage's.
//
// canHold says whether a span fits in a stage's memory, and the result is nil if no cuts
// make every stage fit. For every stage but the first, canHold must be true of each part
// of a span if it is true of the whole.
func partition(layers, stages int, tolerance float64, cost, cut func(stage, layer int) float64, canHold func(stage int, s Span) bool) []Span {
	c := partitioner{queue: make([]int32, layers)}
	// Each of the other stages needs a layer, so stage s lies between layers s and s+reach.
	reach := layers - stages + 1
	for s := range stages {
		table, first := make([]stageEnd, reach+1), s
		for i := 1; i <= reach; i++ {
			if s == 0 {
				if first = 0; !canHold(0, Span{0, i}) {
					first = i
				}
			}
			for s > 0 && first < s+i && !canHold(s, Span{first, s + i}) {
				first++
			}
			table[i-1].opening = cut(s, s+i-1) - table[i-1].sum
			table[i] = stageEnd{sum: table[i-1].sum + cost(s, s+i-1), closing: cut(s+1, s+i), earliest: int32(first - s)}
		}
		c.tables = append(c.tables, table)
	}

	// Bisect on the cost of the costliest stage. Each bound jumps to the cost of an actual
	// stage, so the two bounds meet in few steps (Pınar and Aykanat, 2004).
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

// A stageEnd is entry i of stage s's table. It describes the stage if that ends just
// before layer s+i. Its indexes count from layer s too.
type stageEnd struct {
	sum      float64 // the total cost of layers s up to s+i
	opening  float64 // the cost of a cut that begins the stage at layer s+i, less sum
	closing  float64 // the cost of a cut that ends it there
	earliest int32   // the first index at which the stage can begin and still fit in memory
	begin    int32   // where it begins under the last limit tried, or -1 if it can't meet that limit
	cost     float64 // the stage's cost if it begins there
}

// A partitioner holds the tables that each step of the bisection reuses.
type partitioner struct {
	tables [][]stageEnd // by stage
	queue  []int32      // as long as there are layers
}

// within returns spans that keep every stage's cost within a limit, and the cost of the
// costliest. If there are none, it returns nil and the next higher limit that might succeed.
func (c *partitioner) within(limit float64) (spans []Span, bound float64) {
	bound = math.Inf(1)
	for s, table := range c.tables {
		opening := func(i int32) float64 { return table[i].opening }
		// The queue holds the indexes at which this stage can begin, cheapest first. An index is
		// dropped once a later one is as cheap, or once the stage would not fit in memory from there.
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
			if e.cost = opening(queue[0]) + e.sum + e.closing; e.cost <= limit {
				e.begin = queue[0]
			} else {
				bound = min(bound, e.cost)
			}
		}
	}

	spans = make([]Span, len(c.tables))
	costliest := 0.0
	for s, end := len(spans)-1, len(c.queue); s >= 0; s-- {
		e := c.tables[s][end-s]
		if e.begin < 0 {
			return nil, bound
		}
		spans[s], costliest = Span{s + int(e.begin), end}, max(costliest, e.cost)
		end = spans[s].First
	}
	return spans, costliest
}

package cpu

import (
	"fmt"
	"math/bits"

	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// moveEdges is what moving rows between tiles costs, in edges for each neuron.
const moveEdges = 6

// A stop is one of a job's layers, and what happens to a tile after it. A route is
// all the stops of a job.
type stop[T sparse.Float] struct {
	*program[T]
	// drop says that rows of zeros give up their lanes.
	drop bool
	// A tile with at least mergeAt free lanes waits here, to be merged with a later
	// one. Zero means that no tile waits.
	mergeAt int
}

// route lists a job's layers, and returns the greatest width among them.
func route[T sparse.Float](programs map[int]*program[T], job stage.Job[T]) (stops []stop[T], width int, err error) {
	stops = make([]stop[T], job.End-job.First)
	edges := 0 // from here to the next merge point
	for i := len(stops) - 1; i >= 0; i-- {
		p, last := programs[job.First+i], i == len(stops)-1
		if p == nil {
			return nil, 0, fmt.Errorf("layer %d is not loaded", job.First+i+1)
		}
		if !last && p.out != stops[i+1].in {
			return nil, 0, fmt.Errorf("layer %d gives %d neurons, but the next takes %d", job.First+i+1, p.out, stops[i+1].in)
		}
		stops[i] = stop[T]{program: p, drop: job.First+i >= job.DropFrom && (last || mergePoint(i))}
		if stops[i].drop && edges > 0 {
			// Merge when the free lanes would waste more than the move costs.
			stops[i].mergeAt = 1 + moveEdges*p.out*lanes[T]()/edges
			edges = 0
		}
		edges += p.edges
		width = max(width, p.in, p.out)
	}
	return stops, width, nil
}

// mergePoint reports whether tiles may wait after the i-th layer of a route.
// Each such point may hold a tile for each thread, so there should be few, and rows
// die early if at all. They are after layers 1 to 8, then 10, 12, 14, 16, 20, 24 and so on.
func mergePoint(i int) bool {
	gap := 1 << max(bits.Len(uint(i))-3, 0)
	return (i+1)%gap == 0
}

package cpu

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/millrace-hpc/millrace/internal/residual"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// moveEdges is what moving rows between tiles costs, in edges for each neuron.
const moveEdges = 6

// A stop is one of a job's layers, and what happens to a tile after it. A route is
// all the stops of a job.
type stop[T sparse.Float] struct {
	*program[T]
	// sums says that the layer ends a residual block.
	sums bool
	// drop says that rows of zeros give up their lanes, which they can't inside a residual block.
	drop bool
	// A tile with at least mergeAt free lanes waits here, to be merged with a later
	// one. Zero means that no tile waits.
	mergeAt int
}

// route lists a job's layers, and returns the greatest width among them.
func route[T sparse.Float](programs map[int]*program[T], job stage.Job[T]) (stops []stop[T], width int, err error) {
	stops = make([]stop[T], job.End-job.First)
	var blocks residual.Tracker
	links := 0 // so far: residual blocks, and layers outside them
	for i := range stops {
		index := job.First + i
		p := programs[index]
		if p == nil {
			return nil, 0, fmt.Errorf("layer %d is not loaded", index+1)
		}
		if i > 0 && stops[i-1].out != p.in {
			return nil, 0, fmt.Errorf("layer %d gives %d neurons, but the next takes %d", index, stops[i-1].out, p.in)
		}
		stops[i].program, width = p, max(width, p.in, p.out)
		if stops[i].sums, err = blocks.Next(index+1, p.in, p.out, p.residual); err != nil {
			return nil, 0, err
		}
		if !blocks.Inside() {
			stops[i].drop = index >= job.DropFrom && (index == job.End-1 || mergePoint(links))
			links++
		}
	}

	edges := 0 // from here to the next merge point
	for i, p := range slices.Backward(stops) {
		if stops[i].drop && edges > 0 {
			// Merge when the free lanes would waste more than the move costs.
			stops[i].mergeAt = 1 + moveEdges*p.out*lanes[T]()/edges
			edges = 0
		}
		edges += p.edges
	}
	return stops, width, blocks.End()
}

// mergePoint reports whether tiles may wait after the i-th link of a route.
// Each such point may hold a tile for each thread, so there should be few, and rows
// die early if at all. They are after links 1 to 8, then 10, 12, 14, 16, 20, 24 and so on.
func mergePoint(i int) bool {
	gap := 1 << max(bits.Len(uint(i))-3, 0)
	return (i+1)%gap == 0
}

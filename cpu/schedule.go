package cpu

import (
	"math/bits"
	"slices"

	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// moveEdges is what moving rows between tiles costs, in edges for each neuron.
const moveEdges = 6

// A stop is one of a job's blocks, and what happens to a tile after it.
type stop[T sparse.Float] struct {
	program.Block[*product[T]]
	// drop says that rows of zeros give up their lanes.
	drop bool
	// A tile with at least mergeAt free lanes waits here, to be merged with a later
	// one. Zero means that no tile waits.
	mergeAt int
}

// A schedule is the stops of a job, and what they ask of the threads.
type schedule[T sparse.Float] struct {
	stops []stop[T]
	// widest is the most neurons in a buffer, and mostParts how many threads could work on one tile at once.
	widest, mostParts int
}

func (d *device[T]) schedule(job stage.Job[T]) (schedule[T], error) {
	s := schedule[T]{stops: make([]stop[T], 0, min(job.End-job.First, len(d.layers))), mostParts: 1}
	held := func(index int) *program.Layer[*product[T]] { return d.layers[index] }
	for block, err := range program.Loaded(job.First, job.End, held) {
		if err != nil {
			return s, err
		}
		drop := block.End > job.DropFrom && (block.End == job.End || mergePoint(len(s.stops)))
		s.stops = append(s.stops, stop[T]{Block: block, drop: drop})
	}

	edges := 0 // from here to the next merge point
	for i := range slices.Backward(s.stops) {
		at := &s.stops[i]
		if at.drop && edges > 0 {
			// Merge when the free lanes would waste more than the move costs.
			at.mergeAt = 1 + moveEdges*at.Last().Out*lanes[T]()/edges
			edges = 0
		}
		for k := range at.Ops {
			op := &at.Ops[k]
			s.widest = max(s.widest, op.In, op.Out)
			if op.Kind == program.Product {
				edges += op.Weights.edges
				s.mostParts = max(s.mostParts, len(op.Weights.parts))
			}
		}
	}
	return s, nil
}

// mergePoint reports whether tiles may wait after the i-th block of a job.
// Each such point may hold a tile for each thread, so there should be few, and rows
// die early if at all. They are after blocks 1 to 8, then 10, 12, 14, 16, 20, 24 and so on.
func mergePoint(i int) bool {
	gap := 1 << max(bits.Len(uint(i))-3, 0)
	return (i+1)%gap == 0
}

package cpu

import (
	"math/bits"
	"slices"

	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// moveEdges is what moving rows between tiles costs, in edges for each neuron.
const moveEdges = 6

// An operation has weights in the form that the kernels read.
type operation[T sparse.Float] = program.Op[*product[T]]

// A stop is one of a job's blocks, and what happens to a tile after it.
type stop[T sparse.Float] struct {
	// ops are the block's, but for any that are left to the schedule's tail. They leave width neurons in buffer result.
	ops    []operation[T]
	result program.Buffer
	width  int
	// drop says that rows of zeros give up their lanes.
	drop bool
	// A tile with at least mergeAt free lanes waits here, to be merged with a later
	// one. Zero means that no tile waits.
	mergeAt int
}

// A schedule is the stops of a job, and what they ask of the threads.
type schedule[T sparse.Float] struct {
	stops []stop[T]
	// in and out are the widths of the rows that enter and leave.
	in, out int
	// takesLists says that sparse inputs stay as they are, until the first product has chosen its kernel.
	takesLists bool
	// tail, unless it is empty, is the last product and its activation. The job doesn't want their neurons,
	// so a thread holds only a window of those at a time. tailDrops is as a stop's drop.
	tail      []operation[T]
	tailDrops bool
	// widest is the most neurons in a buffer, and mostParts how many threads could work on one tile at once.
	widest, mostParts int
}

func (d *device[T]) schedule(job stage.Job[T]) (*schedule[T], error) {
	s := &schedule[T]{stops: make([]stop[T], 0, min(job.End-job.First, len(d.layers))), mostParts: 1}
	held := func(index int) *program.Layer[*product[T]] { return d.layers[index] }
	for block, err := range program.Loaded(job.First, job.End, held) {
		if err != nil {
			return nil, err
		}
		drop := block.End > job.DropFrom && (block.End == job.End || mergePoint(len(s.stops)))
		s.stops = append(s.stops, stop[T]{ops: block.Ops, result: block.Last().Dst, width: block.Last().Out, drop: drop})
	}
	first, last := s.stops[0].ops, &s.stops[len(s.stops)-1]
	s.in, s.out = first[0].In, last.width
	s.takesLists = first[0].Kind == program.Product && first[0].Weights.bySource != nil && layout.OnlyFirstReadsInput(first) &&
		!slices.ContainsFunc(job.In, func(part stage.Rows[T]) bool { return part.Sparse == nil })
	if !s.takesLists {
		s.widest = s.in
	}
	s.planMerges()

	if at := layout.FinalProduct(last.ops); job.IDsOnly && at >= 0 && last.ops[at].Weights.banded {
		s.tail, s.tailDrops, s.widest = last.ops[at:], last.drop, max(s.widest, min(s.out, layout.Window))
		*last = stop[T]{ops: last.ops[:at], result: s.tail[0].Src, width: s.tail[0].In}
	}
	for _, at := range s.stops {
		for _, op := range at.ops {
			s.widest = max(s.widest, op.Out)
			if op.Kind == program.Product {
				s.widest = max(s.widest, op.Weights.to.extentOf(0))
			}
		}
	}
	return s, nil
}

// planMerges decides where tiles wait, from the work that follows each stop. It also finds mostParts.
func (s *schedule[T]) planMerges() {
	edges := 0 // from here to the next merge point
	for i := range slices.Backward(s.stops) {
		at := &s.stops[i]
		if at.drop && edges > 0 {
			// Merge when the free lanes would waste more than the move costs.
			at.mergeAt = 1 + moveEdges*at.width*lanes[T]()/edges
			edges = 0
		}
		for k := range at.ops {
			if op := &at.ops[k]; op.Kind == program.Product {
				edges += op.Weights.edges
				if op.Weights.shared {
					s.mostParts = max(s.mostParts, len(op.Weights.parts))
				}
			}
		}
	}
}

// mergePoint reports whether tiles may wait after the i-th block of a job.
// Each such point may hold a tile for each thread, so there should be few, and rows
// die early if at all. They are after blocks 1 to 8, then 10, 12, 14, 16, 20, 24 and so on.
func mergePoint(i int) bool {
	gap := 1 << max(bits.Len(uint(i))-3, 0)
	return (i+1)%gap == 0
}

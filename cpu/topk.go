package cpu

import (
	"cmp"
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/sparse"
)

// mostBest bounds the best classes of a row that a job finds, and so a thread's memory for them.
const mostBest = 1024

// A candidate is a neuron that is among the best so far.
type candidate[T sparse.Float] struct {
	score  T
	neuron int32
}

// worse takes a NaN as the least score, and gives a tie to the lower neuron.
func (c candidate[T]) worse(other candidate[T]) bool {
	order := cmp.Compare(c.score, other.score)
	return order < 0 || order == 0 && c.neuron > other.neuron
}

// A nanOrder says where a NaN ranks: last among a job's best classes, and first in [program.TopK].
type nanOrder bool

const nanIsLeast, nanIsInfinity nanOrder = false, true

// A selection keeps the best k neurons of each lane, in a heap that has the worst of them on top.
type selection[T sparse.Float] struct {
	k     int
	heaps []candidate[T]
}

// reset fills the heaps of span lanes with candidates that lose to any neuron.
func (s *selection[T]) reset(k, span int) {
	s.k, s.heaps = k, slices.Grow(s.heaps[:0], k*span)[:k*span]
	for i := range s.heaps {
		s.heaps[i] = candidate[T]{T(math.NaN()), math.MaxInt32}
	}
}

func (s *selection[T]) heap(lane int) []candidate[T] { return s.heaps[lane*s.k:][:s.k] }

// sorted uses up a lane's heap, and returns its candidates with the best first.
func (s *selection[T]) sorted(lane int) []candidate[T] {
	heap := s.heap(lane)
	for last := len(heap) - 1; last > 0; last-- {
		worst := heap[0]
		sink(heap[:last], 0, heap[last])
		heap[last] = worst
	}
	return heap
}

// offer gives the selection the neurons of x, numbered from first. They must come after any that it has had.
// It takes the maximum of a stretch of neurons for all lanes at once. A lane reads the
// stretch itself only if that beats its worst candidate, which soon becomes rare.
func (s *stepper[T]) offer(x group[T], first int, used laneSet, nans nanOrder) {
	const stretch = 4 * runNeurons
	for from := 0; from < x.width; from += stretch {
		some := group[T]{x.data, x.first + from, min(stretch, x.width-from)}
		greatest := s.reduce(arith.Largest, some.data, some.first, some.width)
		for lane := range used.all() {
			if heap := s.best.heap(lane); !atMost(greatest[lane], heap[0].score) {
				offerLane(heap, some, lane, first+from, nans)
			}
		}
	}
}

// atMost is false if either number is a NaN.
func atMost[T sparse.Float](x, limit T) bool { return x <= limit }

// Inlined, the loop of offerLane would spill to the stack.
//
//go:noinline
func offerLane[T sparse.Float](heap []candidate[T], x group[T], lane, first int, nans nanOrder) {
	data, n, worst := x.data[lane:], uint32(lanes[T]()), heap[0].score
	for j := range x.width {
		score := data[slotOf(uint32(x.first+j))*n]
		if atMost(score, worst) {
			continue
		}
		if nans == nanIsInfinity {
			score = program.Rank(score)
		}
		if c := (candidate[T]{score, int32(first + j)}); heap[0].worse(c) {
			sink(heap, 0, c)
			worst = heap[0].score
		}
	}
}

// topK runs [program.TopK] on one group.
func (s *stepper[T]) topK(y, x group[T], used laneSet) {
	s.best.reset(y.width, s.span)
	s.offer(x, 0, used, nanIsInfinity)
	for lane := range used.all() {
		for j, c := range s.best.sorted(lane) {
			*y.at(j, lane) = T(c.neuron)
		}
	}
}

// sink puts a candidate into a heap, at a place or below it.
func sink[T sparse.Float](heap []candidate[T], at int, c candidate[T]) {
	for child := 2*at + 1; child < len(heap); at, child = child, 2*child+1 {
		if child+1 < len(heap) && heap[child+1].worse(heap[child]) {
			child++
		}
		if !heap[child].worse(c) {
			break
		}
		heap[at] = heap[child]
	}
	heap[at] = c
}

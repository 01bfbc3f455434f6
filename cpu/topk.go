package cpu

import (
	"cmp"
	"math"
	"slices"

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
	screen screenKernel[T]
	k      int
	heaps  []candidate[T]
	worst  [maxLanes]T // the score on top of each heap
}

// reset fills the heaps of span lanes with candidates that lose to any neuron.
func (s *selection[T]) reset(k, span int) {
	s.k, s.heaps = k, slices.Grow(s.heaps[:0], k*span)[:k*span]
	for i := range s.heaps {
		s.heaps[i] = candidate[T]{T(math.NaN()), math.MaxInt32}
	}
	fill(s.worst[:], T(math.NaN()))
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
// It screens a run of neurons in all lanes at once. A lane reads the run itself only if that may beat its
// worst candidate, which soon becomes rare. offer returns the lanes that hold an infinity or a NaN.
func (s *selection[T]) offer(x group[T], first int, used laneSet, nans nanOrder) (notFinite laneSet) {
	for j := 0; j < x.width; {
		n := min(runNeurons-(x.first+j)%runNeurons, x.width-j)
		run := x.data[slotAt[T](x.first+j):][:n*lanes[T]()]
		above, odd := s.screen(run, s.worst[:])
		notFinite |= laneSet(odd)
		for rest := laneSet(above|odd) & used; rest != 0 && s.k > 0; rest &= rest - 1 {
			s.offerLane(run, rest.first(), first+j, nans)
		}
		j += n
	}
	return notFinite & used
}

func (s *selection[T]) offerLane(run []T, lane, first int, nans nanOrder) {
	heap, n := s.heap(lane), lanes[T]()
	for i, worst := lane, heap[0].score; i < len(run); i += n {
		score := run[i]
		if atMost(score, worst) {
			continue
		}
		if nans == nanIsInfinity {
			score = program.Rank(score)
		}
		if c := (candidate[T]{score, int32(first + i/n)}); heap[0].worse(c) {
			sink(heap, 0, c)
			worst = heap[0].score
		}
	}
	s.worst[lane] = heap[0].score
}

// atMost is false if either number is a NaN.
func atMost[T sparse.Float](x, limit T) bool { return x <= limit }

// topK runs [program.TopK] on one group.
func (s *stepper[T]) topK(y, x group[T], used laneSet) {
	s.best.reset(y.width, s.span)
	s.best.offer(x, 0, used, nanIsInfinity)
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

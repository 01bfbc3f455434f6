package cpu

import (
	"slices"

	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/sparse"
)

// A candidate is a neuron that is among the best so far.
type candidate[T sparse.Float] struct {
	rank   T
	neuron int32
}

func (c candidate[T]) worse(other candidate[T]) bool {
	return c.rank < other.rank || c.rank == other.rank && c.neuron > other.neuron
}

// topK reads x once, from start to end. Each lane keeps its best in a heap that has the worst of them on top.
func (s *stepper[T]) topK(y, x group[T]) {
	k := y.width
	s.candidates = slices.Grow(s.candidates[:0], k*s.span)[:k*s.span]
	var worst [maxLanes]T
	for lane := range s.span {
		heap := s.candidates[lane*k:][:k]
		for j := k - 1; j >= 0; j-- {
			sink(heap, j, candidate[T]{program.Rank(*x.at(j, lane)), int32(j)})
		}
		worst[lane] = heap[0].rank
	}
	for j := k; j < x.width; j++ {
		slot := x.data[slotAt[T](x.first+j):][:s.span]
		for lane := firstAbove(slot, &worst, 0); lane < len(slot); lane = firstAbove(slot, &worst, lane+1) {
			if heap, rank := s.candidates[lane*k:][:k], program.Rank(slot[lane]); rank > worst[lane] {
				sink(heap, 0, candidate[T]{rank, int32(j)})
				worst[lane] = heap[0].rank
			}
		}
	}
	for lane := range s.span {
		heap := s.candidates[lane*k:][:k]
		for last := k - 1; last >= 0; last-- {
			*y.at(last, lane) = T(heap[0].neuron)
			sink(heap[:max(last, 1)], 0, heap[last])
		}
	}
}

// firstAbove returns the first lane, from one on, whose value is above its limit or is a NaN.
// Inlined, its loop would spill to the stack.
//
//go:noinline
func firstAbove[T sparse.Float](slot []T, limits *[maxLanes]T, from int) int {
	lane := uint(from)
	for lane < uint(len(slot)) && slot[lane] <= limits[lane%maxLanes] {
		lane++
	}
	return int(lane)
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

package dataflow

import (
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/sparse/files/internal/chain"
)

// Pick copies the listed neurons, and gives a zero for each -1. It is a product whose weights are ones.
func (s *Step) Pick(picks []int) *Step {
	if s.values != nil {
		return Constant(picked(slices.Repeat(s.values, s.Width/len(s.values)), picks, 0), len(picks))
	}
	if s.picks != nil {
		s, picks = s.inputs[0], picked(s.picks, picks, -1)
	}
	if len(picks) == s.Width && slices.Equal(picks, upTo(s.Width)) {
		return s
	}
	ones := chain.Weights{Entries: func(yield func(chain.Entry) bool) {
		for j, source := range picks {
			if source >= 0 && !yield(chain.Entry{Row: j, Column: source, Weight: 1}) {
				return
			}
		}
	}}
	next := s.then(func(c *chain.Chain) {
		c.Multiply(len(picks), ones)
		c.Break() // A later scale would go into the weights, and come before a shift that must be exact.
	})
	next.Width, next.picks = len(picks), picks
	return next
}

func picked[E int | float64](from []E, picks []int, none E) []E {
	all := make([]E, len(picks))
	for j, at := range picks {
		if all[j] = none; at >= 0 {
			all[j] = from[at]
		}
	}
	return all
}

func upTo(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

// source returns the step whose neurons this one copies, which may be itself, and which neurons.
func (s *Step) source() (*Step, []int) {
	if s.picks != nil {
		return s.inputs[0], s.picks
	}
	return s, upTo(s.Width)
}

// Concat lays steps end to end. It joins halves, so that few buffers are held and few passes are wide.
func Concat(parts ...*Step) *Step {
	if len(parts) == 1 {
		return parts[0]
	}
	a, b := Concat(parts[:len(parts)/2]...), Concat(parts[len(parts)/2:]...)
	fromA, picksA := a.source()
	fromB, picksB := b.source()
	if a.values != nil && b.values != nil {
		return Constant(slices.Concat(a.Pick(picksA).values, b.Pick(picksB).values), a.Width+b.Width)
	}
	if fromA == fromB {
		return fromA.Pick(slices.Concat(picksA, picksB))
	}
	zeros := func(n int) []int { return slices.Repeat([]int{-1}, n) }
	sum := Combine(arith.Add, fromA.Pick(slices.Concat(picksA, zeros(b.Width))), fromB.Pick(slices.Concat(zeros(a.Width), picksB)))
	sum.joins = true
	return sum
}

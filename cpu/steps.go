package cpu

import (
	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/sparse"
)

// A stepper takes the first span lanes of tiles through the operations other than
// products. Each is a pass over a tile that the product has left in cache.
type stepper[T sparse.Float] struct {
	kernel stepKernel[T]
	span   int
	// p and q are the formulas' inputs of those names, by lane.
	p, q     [maxLanes]T
	partials [arith.Partials * maxLanes]T

	// These are scratch space for top-k and for look-ups.
	best selection[T]
	sums []T
}

// apply runs a map's formula over the first width neurons of src.
func (s *stepper[T]) apply(f arith.Formula, dst, src []T, width int) {
	for first := 0; first < width; first += runNeurons {
		at := slotAt[T](first)
		s.kernel(int(f), dst[at:], src[at:], s.p[:], s.q[:], min(runNeurons, width-first), s.span)
	}
}

// reduce takes width neurons from first on, and returns one result for each lane, which lasts until the next call.
func (s *stepper[T]) reduce(f arith.Formula, src []T, first, width int) []T {
	start, join := f.Reduction()
	fill(s.partials[:], T(start))
	for done := 0; done < width; {
		// A call ends at a gap in the tile. If it starts past the first partial result, it ends at the last.
		slots, partial := min(runNeurons-(first+done)%runNeurons, width-done), done%arith.Partials
		if partial > 0 {
			slots = min(slots, arith.Partials-partial)
		}
		s.kernel(int(f), s.partials[partial*lanes[T]():], src[slotAt[T](first+done):], s.p[:], s.q[:], slots, s.span)
		done += slots
	}
	for half := arith.Partials / 2; half > 0; half /= 2 {
		s.kernel(int(join), s.partials[:], s.partials[half*lanes[T]():], s.p[:], s.q[:], half, s.span)
	}
	return s.partials[:s.span]
}

func (s *stepper[T]) normalize(dst, src []T, width int, epsilon T) {
	for lane, sum := range s.reduce(arith.Sum, src, 0, width) {
		s.p[lane] = sum / T(width)
	}
	for lane, squares := range s.reduce(arith.SumSquares, src, 0, width) {
		s.q[lane] = arith.InverseDeviation(squares, width, epsilon)
	}
	s.apply(arith.Standardize, dst, src, width)
}

// mapWith is apply with the same p and q in every lane.
func (s *stepper[T]) mapWith(f arith.Formula, dst, src []T, width int, p, q T) {
	fill(s.p[:], p)
	fill(s.q[:], q)
	s.apply(f, dst, src, width)
}

func (s *stepper[T]) softmax(f arith.Formula, data []T, width int) {
	copy(s.p[:], s.reduce(arith.Greatest, data, 0, width))
	copy(s.q[:], s.reduce(arith.SumExp, data, 0, width))
	if f == arith.LogSoftmax {
		log := arith.Func[T](arith.Log)
		for lane, sum := range s.q[:s.span] {
			s.q[lane] = log(sum, 0, 0, 0)
		}
	}
	s.apply(f, data, data, width)
}

func fill[T sparse.Float](s []T, x T) {
	for i := range s {
		s[i] = x
	}
}

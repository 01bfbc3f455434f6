package cpu

import (
	"math"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/sparse"
)

// A group is some consecutive neurons of a tile.
type group[T sparse.Float] struct {
	data         []T
	first, width int
}

func (g group[T]) at(neuron, lane int) *T { return &g.data[slotAt[T](g.first+neuron)+lane] }

// byGroups runs an operation that [program.ByGroups] defines.
func (s *stepper[T]) byGroups(op *program.Op[*product[T]], dst, src, index []T, used laneSet) {
	for n := range op.Groups {
		of := func(data []T, width int) group[T] { return group[T]{data, n * (width / op.Groups), width / op.Groups} }
		y, x, indices := of(dst, op.Out), of(src, op.In), of(index, op.Indices())
		switch op.Kind {
		case program.Reduce:
			clear(s.p[:])
			copy(dst[slotAt[T](n):], s.reduce(op.Formula, src, x.first, x.width))
		case program.TopK:
			s.topK(y, x, used)
		default:
			for lane := range used.all() {
				if !s.follow(op, y, x, indices, lane) {
					for j := range y.width {
						*y.at(j, lane) = T(math.NaN())
					}
				}
			}
		}
	}
}

// follow runs an operation that has indices on one lane. It returns false if the result is to be NaNs.
func (s *stepper[T]) follow(op *program.Op[*product[T]], y, x, indices group[T], lane int) bool {
	switch op.Kind {
	case program.Take:
		for j := range indices.width {
			at := program.Place(*indices.at(j, lane), x.width)
			if at < 0 {
				return false
			}
			*y.at(j, lane) = *x.at(at, lane)
		}
	case program.Scatter:
		f := arith.Func[T](op.Formula)
		for j := range indices.width {
			at := program.Place(*indices.at(j, lane), y.width)
			if at < 0 {
				return false
			}
			*y.at(at, lane) = f(*x.at(j, lane), *y.at(at, lane), 0, 0)
		}
	default:
		return s.lookUp(op.Weights.table, y, x, indices, lane)
	}
	return true
}

package program

import (
	"cmp"
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
)

// ByGroups is the definition of [Reduce] and the kinds after it. It returns what an
// operation leaves in Dst for one row, whose neurons in each buffer it gets from read.
func ByGroups[T arith.Float](op *Op[*Matrix], read func(Buffer) []T) []T {
	src, dst := read(op.Src), make([]T, op.Out)
	if op.ReadsDst() {
		copy(dst, read(op.Dst))
	}
	var indices []T
	if op.Kind.HasIndex() {
		indices = read(op.Index)
	}
	for g := range op.Groups {
		run := func(neurons []T) []T { return neurons[g*len(neurons)/op.Groups:][:len(neurons)/op.Groups] }
		if y := run(dst); !oneGroup(op, y, run(src), run(indices)) {
			for j := range y {
				y[j] = T(math.NaN())
			}
		}
	}
	return dst
}

// oneGroup returns false if the group's result is to be NaNs.
func oneGroup[T arith.Float](op *Op[*Matrix], y, x, indices []T) bool {
	switch op.Kind {
	case Reduce:
		y[0] = arith.Reduce(op.Formula, x, 0)
	case TopK:
		order := make([]int, len(x))
		for j := range order {
			order[j] = j
		}
		slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(Rank(x[j]), Rank(x[i])) })
		for j := range y {
			y[j] = T(order[j])
		}
	case Take:
		for j, index := range indices {
			at := Place(index, len(x))
			if at < 0 {
				return false
			}
			y[j] = x[at]
		}
	case Scatter:
		for j, index := range indices {
			at := Place(index, len(y))
			if at < 0 {
				return false
			}
			y[at] = arith.Func[T](op.Formula)(x[j], y[at], 0, 0)
		}
	case Lookup:
		for j, index := range indices {
			at := Place(index, op.Weights.Out)
			if at < 0 || x[j]*0 != 0 {
				return false
			}
			neurons, weights := op.Weights.Column(at)
			for k, neuron := range neurons {
				y[neuron] += T(T(weights[k]) * x[j]) //nolint:unconvert // the conversion forbids a fused multiply-add
			}
		}
	}
	return true
}

// Rank returns the number by which [TopK] orders a value.
func Rank[T arith.Float](x T) T {
	if math.IsNaN(float64(x)) {
		return T(math.Inf(1))
	}
	return x
}

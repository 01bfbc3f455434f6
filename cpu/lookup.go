package cpu

import (
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

// A table is the rows that a look-up chooses among.
type table[T sparse.Float] struct {
	rows   int
	values []T
	// stride is the length of a row, in whole slots, if values has the zeros too.
	// Otherwise it is zero, and the rows are compressed lists.
	stride  int
	start   []int64
	neurons []int32
}

func packTable[T sparse.Float](memory *arena, m *layout.Matrix) *table[T] {
	t := &table[T]{rows: m.Out, stride: m.TableStride(raw.Size[T]())}
	if t.stride == 0 {
		t.start, t.neurons, t.values = slices.Clone(m.Start), slices.Clone(m.Source), allocate[T](memory, m.Edges())
		for k, weight := range m.Weight {
			t.values[k] = T(weight)
		}
		return t
	}
	t.values = allocate[T](memory, t.rows*t.stride)
	for row := range t.rows {
		neurons, weights := m.Column(row)
		for k, neuron := range neurons {
			t.values[row*t.stride+int(neuron)] = T(weights[k])
		}
	}
	return t
}

// lookUp sums one lane's rows of a table. Each lane has other rows, so here a vector spans neurons.
func (s *stepper[T]) lookUp(t *table[T], y, factors, indices group[T], lane int) bool {
	s.sums = append(s.sums[:0], make([]T, max(y.width, t.stride))...)
	for j := range indices.width {
		row, factor := program.Place(*indices.at(j, lane), t.rows), *factors.at(j, lane)
		switch {
		case row < 0 || factor*0 != 0:
			return false
		case t.stride > 0:
			fill(s.p[:], factor)
			s.kernel(int(arith.AddScaled), s.sums, t.values[row*t.stride:], s.p[:], s.q[:], t.stride/lanes[T](), lanes[T]())
		default:
			addScaled(s.sums, t.neurons[t.start[row]:t.start[row+1]], t.values[t.start[row]:], factor)
		}
	}
	for j, sum := range s.sums[:y.width] {
		*y.at(j, lane) = sum
	}
	return true
}

// Inlined, the loop of addScaled would spill to the stack.
//
//go:noinline
func addScaled[T sparse.Float](sums []T, neurons []int32, weights []T, factor T) {
	weights = weights[:len(neurons)]
	for k, neuron := range neurons {
		sums[neuron] += T(weights[k] * factor) //nolint:unconvert // the conversion forbids a fused multiply-add
	}
}

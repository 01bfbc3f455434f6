package job

import (
	"fmt"
	"math"

	"github.com/millrace-hpc/millrace/internal/fileio/dataset"
	"github.com/millrace-hpc/millrace/sparse"
)

// A comparer compares the outputs with a matrix. Each may be off by the tolerance,
// times the expected value if that is above 1, since rounding grows with it.
type comparer[T sparse.Float] struct {
	*dataset.Inputs[float64]
	tolerance  float64
	wrongShape string

	worstError float64
	wrong      int // outputs beyond the tolerance
	// furthest describes the one that is most so, which is off by excess tolerances.
	furthest string
	excess   float64
}

func newComparer[T sparse.Float](want *dataset.Inputs[float64], rows, width int, tolerance float64) *comparer[T] {
	c := &comparer[T]{Inputs: want, tolerance: tolerance}
	if r, w := want.Dims(); r != rows || w != width {
		c.wrongShape = fmt.Sprintf("they are %d × %d, and it is %d × %d", rows, width, r, w)
	}
	return c
}

func (c *comparer[T]) See(out *sparse.Output[T]) error {
	if c.wrongShape != "" {
		return nil
	}
	batch, err := c.Slice(out.First, out.First+out.Rows)
	if err != nil {
		return err
	}
	want, zeros := make([]float64, out.Width), make([]T, out.Width)
	for i := range out.Rows {
		got := out.Row(i)
		index, value := batch.Row(i)
		if got == nil && len(index) == 0 {
			continue
		} else if got == nil {
			got = zeros
		}
		clear(want)
		for k, j := range index {
			want[j] = value[k]
		}
		for j, x := range got {
			c.compare(out.First+i, j, x, want[j])
		}
	}
	return nil
}

func (c *comparer[T]) compare(row, col int, got T, want float64) {
	off := math.Abs(float64(got) - want)
	if T(want) == got { // as when the file is this precision's own, written as text
		off = 0
	}
	c.worstError = max(c.worstError, off)
	if excess := off / max(1, math.Abs(want)); excess > c.tolerance {
		if c.wrong++; excess > c.excess {
			c.excess, c.furthest = excess, fmt.Sprintf("row %d, column %d is %.7g where %.7g is expected", row+1, col+1, got, want)
		}
	}
}

func (c *comparer[T]) Report(r *Report) {
	r.Expect, r.Mismatch = new("match"), c.wrongShape
	if c.wrong > 0 {
		r.Mismatch = fmt.Sprintf("%d of %d are beyond the tolerance of %g; at worst, %s", c.wrong, r.Inputs*r.Outputs, c.tolerance, c.furthest)
	}
	if r.Mismatch != "" {
		r.Expect = new("differ")
	}
	if c.wrongShape == "" && !math.IsInf(c.worstError, 1) { // which JSON can't hold
		r.WorstError = &c.worstError
	}
}

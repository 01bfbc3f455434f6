package numpy

import (
	"context"
	"fmt"
	"io"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files/internal/matrix"
)

// ReadDense reads the non-zero elements of an .npy. A vector is one row.
func ReadDense[T sparse.Float](ctx context.Context, r io.Reader, req *matrix.Request[T]) error {
	a, err := openArray(r)
	if err != nil {
		return err
	}
	if err := a.checkNumeric(); err != nil {
		return err
	}
	rows, cols, err := matrixShape(a.shape)
	if err != nil {
		return err
	}
	if err := req.State(rows, cols); err != nil {
		return err
	}

	// The inner index is the one that runs fastest in the file.
	outer, inner, innerSize := int32(0), int32(0), int32(cols)
	if a.fortran {
		innerSize = int32(rows)
	}
	for ctx.Err() == nil {
		values, err := a.next()
		if len(values) == 0 {
			return err
		}
		c := newChunk[T](values)
		for _, x := range values {
			if x != 0 {
				row, col := outer, inner
				if a.fortran {
					row, col = inner, outer
				}
				if !matrix.Finite(T(x)) {
					return notFinite(row, col, x)
				}
				c.Append(row, col, T(x))
			}
			if inner++; inner == innerSize {
				outer, inner = outer+1, 0
			}
		}
		if err := req.Add(c); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

func matrixShape(shape []int) (rows, cols int, _ error) {
	switch len(shape) {
	case 1:
		return 1, shape[0], nil
	case 2:
		return shape[0], shape[1], nil
	}
	return 0, 0, fmt.Errorf("the array has shape %v, and must be a matrix; in Python, save a.reshape(len(a), -1)", shape)
}

// newChunk returns a chunk with room for the values that are not zero.
func newChunk[T sparse.Float](values []float64) *matrix.Chunk[T] {
	n := 0
	for _, x := range values {
		if x != 0 {
			n++
		}
	}
	return &matrix.Chunk[T]{Row: make([]int32, 0, n), Col: make([]int32, 0, n), Value: make([]T, 0, n)}
}

func notFinite(row, col int32, x float64) error {
	return fmt.Errorf("element [%d, %d] %s", row, col, matrix.NotFinite(x))
}

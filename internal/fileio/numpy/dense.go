package numpy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/sparse"
)

// ReadDense reads the non-zero elements of an .npy. Its first dimension counts the
// rows, and the others are flattened as in C. A vector is one row, or one column
// where that is expected. If the last dimension alone is as wide as is expected, all the others count the rows.
func ReadDense[T sparse.Float](ctx context.Context, r io.Reader, req *matrix.Request[T]) error {
	a, err := openNumbers(r)
	if err != nil {
		return err
	}
	return readDense(ctx, a, req)
}

// stateShape tells req which matrix an array is.
func stateShape[T sparse.Float](a *array, req *matrix.Request[T]) (rows, cols int, _ error) {
	if len(a.shape) == 0 {
		return 0, 0, errors.New("the array is a single number, and must be a matrix")
	}
	a.rowAxes = 1
	if last := len(a.shape) - 1; last > 1 && a.shape[last] == req.Width && req.Width > 0 {
		a.rowAxes = last
	}
	rows, cols = 1, 1
	for _, side := range a.shape[:a.rowAxes] {
		rows *= side
	}
	for _, side := range a.shape[a.rowAxes:] {
		cols = min(cols*min(side, matrix.MaxSide+1), matrix.MaxSide+1)
	}
	if len(a.shape) == 1 && req.Width != 1 {
		rows, cols = 1, rows
	}
	if req.Flattened = len(a.shape) > 2; req.Flattened && !req.Labelled && req.Width == 0 {
		return 0, 0, fmt.Errorf("the array has shape %v, and must be a matrix", a.shape)
	}
	return rows, cols, req.State(rows, cols)
}

func readDense[T sparse.Float](ctx context.Context, a *array, req *matrix.Request[T]) error {
	rows, cols, err := stateShape(a, req)
	if err != nil {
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
					row, col = a.inC(inner, a.shape[:a.rowAxes]), a.inC(outer, a.shape[a.rowAxes:])
				}
				if !matrix.Finite(T(x)) {
					if !math.IsNaN(x) || !req.Features.Imputes(int(col)) {
						return notFinite(row, col, x)
					}
					x = math.NaN() // one pattern of bits, since a checkpoint digests them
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

// inC renumbers an index over some sides of an array in Fortran order, as flattening in C would number it.
func (a *array) inC(index int32, sides []int) (inC int32) {
	if len(a.shape) <= 2 {
		return index
	}
	for _, side := range sides {
		inC, index = inC*int32(side)+index%int32(side), index/int32(side)
	}
	return inC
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

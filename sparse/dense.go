package sparse

import (
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/internal/argument"
	"github.com/millrace-hpc/millrace/internal/kernel/nonzero"
	"github.com/millrace-hpc/millrace/internal/kernel/scan"
)

// A DenseBatch is input rows with every value stored, one row after another. A pipeline
// takes them as they are, with no index and no copy, so it suits rows with few zeros.
type DenseBatch[T Float] struct {
	Width  int
	Values []T
}

// Dims returns the number of rows and their width.
func (b *DenseBatch[T]) Dims() (rows, width int) {
	if b.Width < 1 {
		return 0, 0
	}
	return len(b.Values) / b.Width, b.Width
}

// Slice returns a copy of rows first up to end, without their zeros.
func (b *DenseBatch[T]) Slice(first, end int) (*Batch[T], error) {
	if err := b.checkShape(); err != nil {
		return nil, err
	}
	rows, _ := b.Dims()
	if err := argument.Range("rows", first, end, rows); err != nil {
		return nil, err
	}
	lists, err := nonzero.Find[T](nonzero.Matrix[T]{
		Rows: end - first, Cols: b.Width,
		Row: func(_ []T, i int) ([]T, error) { return b.Values[(first+i)*b.Width:][:b.Width], nil },
	})
	return &Batch[T]{Width: b.Width, Start: lists.Start, Index: lists.Index, Value: lists.Value}, err
}

// Validate returns an error if the values are no whole number of rows, or one is not finite.
func (b *DenseBatch[T]) Validate() error {
	if err := b.checkShape(); err != nil || scan.Finite(b.Values) {
		return err
	}
	at := slices.IndexFunc(b.Values, notFinite)
	return fmt.Errorf("row %d: the value at index %d is %v", at/b.Width, at%b.Width, b.Values[at])
}

func (b *DenseBatch[T]) checkShape() error {
	switch {
	case b.Width < 1 || b.Width > MaxWidth:
		return fmt.Errorf("width %d is outside 1..%d", b.Width, MaxWidth)
	case len(b.Values)%b.Width != 0:
		return fmt.Errorf("%d values are no whole number of rows of %d", len(b.Values), b.Width)
	}
	return nil
}

package sparse

import (
	"errors"
	"fmt"

	"github.com/millrace-hpc/millrace/internal/argument"
)

// Inputs are rows that can be read a range at a time.
type Inputs[T Float] interface {
	// Dims returns the number of rows and their width.
	Dims() (rows, width int)
	// Slice returns rows first up to end as a valid batch, which the caller
	// must not change. It may be called from several goroutines at once.
	Slice(first, end int) (*Batch[T], error)
}

// A Batch is input rows in CSR form. The entries of row i are Start[i] up to
// Start[i+1], in strictly ascending order of Index. Start need not begin at
// zero, so that a range of rows can share the arrays of the whole.
type Batch[T Float] struct {
	Width int
	Start []int64
	Index []int32
	Value []T
}

// Dims returns the number of rows and their width.
func (b *Batch[T]) Dims() (rows, width int) {
	return max(len(b.Start)-1, 0), b.Width
}

// Row returns the indices and values of row i, without copying.
func (b *Batch[T]) Row(i int) ([]int32, []T) {
	lo, hi := b.Start[i], b.Start[i+1]
	return b.Index[lo:hi], b.Value[lo:hi]
}

// Slice returns rows first up to end, without copying.
func (b *Batch[T]) Slice(first, end int) (*Batch[T], error) {
	rows, _ := b.Dims()
	if err := argument.Range("rows", first, end, rows); err != nil {
		return nil, err
	}
	if first == end {
		return &Batch[T]{Width: b.Width}, nil
	}
	return &Batch[T]{Width: b.Width, Start: b.Start[first : end+1], Index: b.Index, Value: b.Value}, nil
}

// Validate returns an error if the batch breaks a rule of its type, or holds
// a number that is not finite.
func (b *Batch[T]) Validate() error {
	switch {
	case b == nil:
		return errors.New("the batch is nil")
	case b.Width < 1 || b.Width > MaxWidth:
		return fmt.Errorf("width %d is outside 1..%d", b.Width, MaxWidth)
	case len(b.Index) != len(b.Value):
		return fmt.Errorf("%d indices have %d values", len(b.Index), len(b.Value))
	}
	return validateLists("row", b.Start, b.Index, b.Value, b.Width)
}

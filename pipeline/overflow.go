package pipeline

import (
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/sparse"
)

// An OverflowError reports a row whose results hold an infinity or a NaN. Inputs and
// weights are finite, so a sum has overflowed, or a step had no answer: a LayerNorm with no epsilon
// for a constant row, the logarithm of a negative number, or an id outside its table.
// It fails only the call that gave the row.
type OverflowError struct {
	// Row is the first such row of the call, counted from 0.
	Row int
}

func (e OverflowError) Error() string {
	return fmt.Sprintf("row %d overflows: its results are not finite; scale the inputs down, or compute in float64", e.Row)
}

// overflow returns an error if any of some ascending IDs is that of one of the ticket's rows.
func (t *ticket[T]) overflow(overflowed []int) error {
	at, _ := slices.BinarySearch(overflowed, t.firstID)
	if at == len(overflowed) || overflowed[at] >= t.firstID+t.out.Rows {
		return nil
	}
	return OverflowError{Row: t.out.First + overflowed[at] - t.firstID}
}

// result is for a ticket that is done.
func (t *ticket[T]) result() (*sparse.Output[T], error) {
	if t.err != nil {
		return nil, t.err
	}
	return &t.out, nil
}

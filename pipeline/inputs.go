package pipeline

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// validatedPackages declare Inputs that are checked as they are read, or valid as
// they are made. None of them may pass on the batches of a user's Inputs.
var validatedPackages = []string{
	"github.com/millrace-hpc/millrace/sparse/files",
	"github.com/millrace-hpc/millrace/sparse/generate",
	"github.com/millrace-hpc/millrace/cmd/millrace/internal/job", // the command's views of those two
}

// alreadyValidated goes by where the type of inputs is declared. A marker method
// would not do, since a user's type that embeds one of ours would inherit it.
func alreadyValidated[T sparse.Float](inputs sparse.Inputs[T]) bool {
	t := reflect.TypeOf(inputs)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return slices.Contains(validatedPackages, t.PkgPath())
}

// checkedInputs are the only way for rows to enter a pipeline. Devices trust what
// they are given: an index out of range would have a GPU write out of bounds.
type checkedInputs[T sparse.Float] struct {
	source      sparse.Inputs[T]
	rows, width int
}

// checkInputs checks the shape of inputs against the width that the network takes.
func checkInputs[T sparse.Float](inputs sparse.Inputs[T], want int) (checkedInputs[T], error) {
	rows, width := inputs.Dims()
	dense, _ := inputs.(*sparse.DenseBatch[T])
	switch {
	case dense != nil && len(dense.Values) != rows*width:
		return checkedInputs[T]{}, dense.Validate()
	case width != want:
		return checkedInputs[T]{}, fmt.Errorf("the inputs have %d neurons, but the network takes %d", width, want)
	case rows < 0:
		return checkedInputs[T]{}, fmt.Errorf("the inputs claim to have %d rows", rows)
	}
	return checkedInputs[T]{inputs, rows, width}, nil
}

// slice returns rows first up to end, of which there is at least one. They are valid, and have no IDs yet.
func (in checkedInputs[T]) slice(first, end int) (rows *stage.Rows[T], err error) {
	rows = &stage.Rows[T]{Width: in.width}
	if dense, ok := in.source.(*sparse.DenseBatch[T]); ok {
		rows.Values = dense.Values[first*in.width : end*in.width]
	} else if rows.Sparse, err = in.batch(first, end); err != nil || alreadyValidated(in.source) {
		return rows, err
	}
	if err = validate(rows, end-first); err != nil && first > 0 {
		err = fmt.Errorf("counting from input %d: %w", first, err)
	}
	return rows, err
}

// batch checks only the shape of what the inputs give.
func (in checkedInputs[T]) batch(first, end int) (*sparse.Batch[T], error) {
	batch, err := in.source.Slice(first, end)
	if err != nil {
		return nil, err
	}
	if batch == nil {
		return nil, fmt.Errorf("the inputs gave a nil batch for rows %d up to %d", first, end)
	}
	if rows, width := batch.Dims(); rows != end-first || width != in.width {
		return nil, fmt.Errorf("the inputs gave a batch of %d × %d for rows %d up to %d, which are %d × %d", rows, width, first, end, end-first, in.width)
	}
	return batch, nil
}

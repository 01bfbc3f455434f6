package pipeline

import (
	"context"
	"fmt"

	"github.com/millrace-hpc/millrace/internal/argument"
	"github.com/millrace-hpc/millrace/internal/source"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// pinInputs lets a first stage's device read the inputs where they lie, if it can and they
// are held in memory. Only our own inputs are known to be in Go's heap. A user's may be in
// memory that is unmapped while the device still takes it for pinned.
func (w *worker[T]) pinInputs(context.Context) error {
	pinner, pins := w.device.(stage.Pinner[T])
	if !pins || !w.plan.SpanOf(w.group.Rank()).Contains(0) {
		return nil
	}
	inputs := w.options.Local.Inputs
	if argument.IsNil(inputs) && w.group.Rank() == 0 {
		inputs = w.options.Sample
	}
	if argument.IsNil(inputs) {
		return nil
	}
	if described, _ := source.Of(inputs); described.Held != nil {
		pinner.Pin(described.Held())
	}
	return nil
}

// checkedInputs are the only way for rows to enter a pipeline. Devices trust what
// they are given: an index out of range would have a GPU write out of bounds.
type checkedInputs[T sparse.Float] struct {
	inputs      sparse.Inputs[T]
	rows, width int
	valid       bool // its batches need no check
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
	_, valid := source.Of(inputs)
	return checkedInputs[T]{inputs, rows, width, valid}, nil
}

// slice returns rows first up to end, of which there is at least one. They are valid, and have no IDs yet.
func (in checkedInputs[T]) slice(first, end int) (rows *stage.Rows[T], err error) {
	rows = &stage.Rows[T]{Width: in.width}
	if dense, ok := in.inputs.(*sparse.DenseBatch[T]); ok {
		rows.Values = dense.Values[first*in.width : end*in.width]
	} else if rows.Sparse, err = in.batch(first, end); err != nil || in.valid {
		return rows, err
	}
	if err = validate(rows, end-first); err != nil && first > 0 {
		err = fmt.Errorf("counting from input %d: %w", first, err)
	}
	return rows, err
}

// batch checks only the shape of what the inputs give.
func (in checkedInputs[T]) batch(first, end int) (*sparse.Batch[T], error) {
	batch, err := in.inputs.Slice(first, end)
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

package pipeline

import (
	"context"
	"unsafe"

	"github.com/millrace-hpc/millrace/internal/argument"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// pinInputs lets a first stage's device read the inputs where they lie, if it can and they
// are held in memory. Only our own inputs are known to be in Go's heap. A user's may be in
// memory that is unmapped while the device still takes it for pinned.
func (w *worker[T]) pinInputs(context.Context) error {
	inputs := w.options.Local.Inputs
	if argument.IsNil(inputs) && w.group.Rank() == 0 {
		inputs = w.options.Sample
	}
	pinner, ok := w.device.(stage.Pinner[T])
	if ok && w.plan.SpanOf(w.group.Rank()).Contains(0) && !argument.IsNil(inputs) && alreadyValidated(inputs) {
		pinner.Pin(heldRows(inputs))
	}
	return nil
}

// heldRows returns as many of the first rows as the inputs give without copying, or nil.
// It asks for twice as many each time, for as long as they begin at the same addresses.
func heldRows[T sparse.Float](inputs sparse.Inputs[T]) (held *sparse.Batch[T]) {
	const firstRows = 16
	rows, _ := inputs.Dims()
	var last *sparse.Batch[T]
	for n := min(firstRows, rows); n > 0; n = min(2*n, rows) {
		b, err := inputs.Slice(0, n)
		if err != nil { // which the run will meet too
			break
		}
		if last != nil && len(last.Value) > 0 {
			if unsafe.SliceData(b.Index) != unsafe.SliceData(last.Index) || unsafe.SliceData(b.Value) != unsafe.SliceData(last.Value) {
				break
			}
			held = b
		}
		if last = b; n == rows {
			break
		}
	}
	return held
}

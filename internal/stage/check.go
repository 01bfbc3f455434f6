package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/millrace-hpc/millrace/internal/argument"
	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/sparse"
)

// CheckLayer refuses a nil or zero layer, for [Device.Load].
func CheckLayer(l *layout.Layer) error {
	if l == nil || len(l.Ops) == 0 {
		return errors.New("the layer cannot be nil or empty")
	}
	return nil
}

// CheckJob refuses a job that lacks a part, for [Device.Run].
func CheckJob[T sparse.Float](ctx context.Context, job Job[T]) error {
	if job.First >= job.End {
		return fmt.Errorf("layers %d up to %d are no layers", job.First, job.End)
	}
	return cmp.Or(argument.Require("context", ctx), argument.Require("job's output", job.Out))
}

// CheckRows refuses rows whose shape does not fit a layer that takes width
// neurons. It reads none of their entries.
func CheckRows[T sparse.Float](parts []Rows[T], width int) error {
	for _, part := range parts {
		if part.Width != width {
			return fmt.Errorf("rows of %d neurons do not fit a layer that takes %d", part.Width, width)
		}
		rows := len(part.Values) / width
		if part.Sparse != nil {
			rows, _ = part.Sparse.Dims()
		}
		if rows < len(part.IDs) {
			return fmt.Errorf("%d IDs have only %d rows", len(part.IDs), rows)
		}
	}
	return nil
}

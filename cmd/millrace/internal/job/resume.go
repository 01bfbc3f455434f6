package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/millrace-hpc/millrace/cmd/millrace/internal/checkpoint"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/pipeline"
	"github.com/millrace-hpc/millrace/sparse"
)

// ErrDrained means that a job stopped early because Spec.Drain asked it to.
var ErrDrained = errors.New("stopped early")

// resume writes the checkpoint's rows to the results, and returns the inputs that remain.
func resume[T sparse.Float](ctx context.Context, spec Spec[T], opened pipeline.Report, inputs sparse.Inputs[T], sink *sink[T]) (remaining[T], error) {
	rest := remaining[T]{Inputs: inputs}
	if sink.log == nil {
		return rest, nil
	}
	digest, err := checkpoint.Digest(ctx, inputs)
	if err != nil {
		return rest, err
	}
	rows, _ := inputs.Dims()
	id := checkpoint.Identity{
		Network: opened.Digest, Inputs: digest, Rows: rows,
		Precision: 8 * raw.Size[T](), Fold: spec.Options.Fold, Kernels: rounding(opened.Stages),
	}
	dropped, err := sink.log.Resume(id, sink.needValues(), func(out *sparse.Output[T]) error {
		return cmp.Or(context.Cause(ctx), sink.deliver(out))
	})
	if dropped > 0 && spec.Options.Warn != nil {
		spec.Options.Warn(fmt.Sprintf("the last %d bytes in %s are incomplete or damaged, so their rows are computed again", dropped, sink.Checkpoint))
	}
	rest.first, rest.drain = sink.log.Rows(), spec.Drain
	return rest, err
}

// rounding names the kernels as far as they decide the bits of a result.
// Checkpoints store these words.
func rounding(stages []pipeline.Stage) string {
	var portable []string
	for _, s := range stages {
		if s.Rounding != "" {
			portable = append(portable, fmt.Sprintf("%d-%d", s.First+1, s.End))
		}
	}
	switch len(portable) {
	case 0:
		return "assembly or CUDA"
	case len(stages):
		return stages[0].Rounding
	}
	return fmt.Sprintf("partly portable (layers %s)", strings.Join(portable, ", "))
}

// remaining is the inputs from row first on. Once drain is closed it refuses to
// be read, at which a pipeline finishes what is in flight and stops.
type remaining[T sparse.Float] struct {
	sparse.Inputs[T]
	first int
	drain <-chan struct{}
}

func (r remaining[T]) Dims() (rows, width int) {
	rows, width = r.Inputs.Dims()
	return rows - r.first, width
}

func (r remaining[T]) Slice(first, end int) (*sparse.Batch[T], error) {
	select {
	case <-r.drain:
		return nil, ErrDrained
	default:
		return r.Inputs.Slice(r.first+first, r.first+end)
	}
}

// renumber makes an output of these inputs count its rows from the start of all.
func (r remaining[T]) renumber(out *sparse.Output[T]) {
	out.First += r.first
	for i := range out.Live {
		out.Live[i] += r.first
	}
}

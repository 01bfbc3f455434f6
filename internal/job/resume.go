package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/millrace-hpc/millrace/internal/job/checkpoint"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/source"
	"github.com/millrace-hpc/millrace/pipeline"
	"github.com/millrace-hpc/millrace/sparse"
)

// ErrDrained means that a job stopped early because Spec.Drain asked it to.
var ErrDrained = errors.New("stopped early")

// resume writes the checkpoint's rows to the results, has all ranks begin with
// the rows that remain, and returns how many there were before those.
func resume[T sparse.Float](ctx context.Context, own *copyFiles[T], opened pipeline.Report, sink *sink[T]) (int, error) {
	rows, _ := own.Dims()
	options := own.spec.Options
	s := start{Rows: rows, Width: opened.Out}
	if sink.log != nil {
		digest, err := own.digest()
		if err != nil {
			return 0, err
		}
		s.Identity = checkpoint.Identity{
			Network: opened.Digest, Inputs: digest, Rows: rows,
			Precision: 8 * raw.Size[T](), Fold: options.Fold, Kernels: rounding(opened.Stages),
		}
	}
	if own.store != nil {
		own.store.begin(s)
	}
	if sink.log != nil {
		dropped, err := sink.log.Resume(s.Identity, sink.recordsValues(), func(out *sparse.Output[T]) error {
			return cmp.Or(context.Cause(ctx), sink.replay(out))
		})
		if dropped > 0 && options.Warn != nil {
			options.Warn(fmt.Sprintf("the last %d bytes in %s are incomplete or damaged, so their rows are computed again", dropped, quote.Name(sink.Checkpoint)))
		}
		if err != nil {
			return 0, err
		}
		s.First = sink.log.Rows()
	}
	return s.First, own.begin(s)
}

// untilDrained returns a context that ends with [ErrDrained] once drain is closed,
// at which a pipeline finishes what is in flight and stops.
func untilDrained(ctx context.Context, drain <-chan struct{}) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	select {
	case <-drain:
		cancel(ErrDrained)
	default:
		go func() {
			select {
			case <-drain:
				cancel(ErrDrained)
			case <-ctx.Done():
			}
		}()
	}
	return ctx, func() { cancel(nil) }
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

// remaining is the inputs from row first on.
type remaining[T sparse.Float] struct {
	sparse.Inputs[T]
	first int
}

func (r remaining[T]) Dims() (rows, width int) {
	rows, width = r.Inputs.Dims()
	return rows - r.first, width
}

func (r remaining[T]) Slice(first, end int) (*sparse.Batch[T], error) {
	return r.Inputs.Slice(r.first+first, r.first+end)
}

func (r remaining[T]) Source() source.Inputs[T] { return source.View[T](r, r.Inputs) }

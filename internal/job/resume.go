package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/millrace-hpc/millrace/collectives"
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
func (s *sink[T]) resume(ctx context.Context, inputs *pendingInputs[T], opened pipeline.Report) (first int, err error) {
	options, store := s.spec.Options, s.store
	rows, _ := inputs.Dims()
	store.start = start{Rows: rows, Width: opened.Out, Identity: checkpoint.Identity{
		Network: opened.Digest, Rows: rows, Precision: 8 * raw.Size[T](), Fold: options.Fold, Kernels: rounding(opened.Stages),
	}}
	if s.log != nil {
		if store.Identity.Inputs, err = inputs.digest(ctx, options.Group); err != nil {
			return 0, err
		}
	}
	store.begin()
	if s.log != nil {
		dropped, err := s.log.Resume(store.Identity, checkpoint.Needs{Values: !options.CategoriesOnly, Top: options.Top}, func(out *sparse.Output[T]) error {
			return cmp.Or(context.Cause(ctx), s.replay(out))
		})
		if dropped > 0 {
			s.spec.warnf("the last %d bytes in %s are incomplete or damaged, so their rows are computed again", dropped, quote.Name(s.Checkpoint))
		}
		if err != nil {
			return 0, err
		}
		first = s.log.Rows()
	}
	if !inputs.shared {
		store.Offset = first // Run counts from the first row that remains, unlike Deal
	}
	if store.used {
		_, err = collectives.BroadcastValue(ctx, options.Group.Key("start"), 0, store.start)
	}
	return first, err
}

// untilDrained returns a context that ends with [ErrDrained] once drain has ended,
// at which a pipeline finishes what is in flight and stops.
func untilDrained(ctx, drain context.Context) (_ context.Context, stop func() bool) {
	ctx, cancel := context.WithCancelCause(ctx)
	if drain.Err() != nil {
		cancel(ErrDrained) // before any batch can start
	}
	return ctx, context.AfterFunc(drain, func() { cancel(ErrDrained) })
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

func (r remaining[T]) Source() source.Inputs[T] {
	return source.View(r, func() sparse.Inputs[T] { return r.Inputs })
}

// renumber adds offset to the numbers of an output's rows.
func renumber[T sparse.Float](out *sparse.Output[T], offset int) {
	out.First += offset
	for i := range out.Live {
		out.Live[i] += offset
	}
}

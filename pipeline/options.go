package pipeline

import (
	"fmt"
	"io"

	"github.com/millrace-hpc/millrace/sparse"
)

// Options configure a pipeline. The zero value suits most. All ranks must give
// the same Stages, Batch, Fold and CategoriesOnly; the rest is read on rank 0.
type Options[T sparse.Float] struct {
	// Stages is how many ranks share the layers. If there are ranks enough for
	// several copies of the pipeline, each copy takes a batch whenever it has
	// room. Zero means one stage a rank. No stage has less than one layer,
	// and a residual block is never split between stages.
	Stages int
	// Batch is how many input rows travel together. Zero chooses it from the
	// devices and the sample.
	Batch int
	// Fold computes identical neurons, and identical rows, only once.
	Fold bool
	// CategoriesOnly leaves the Values of each output empty.
	CategoriesOnly bool
	// Sample is inputs like those to come, of which at most 2% are run to plan
	// the stages. If it is nil, the plan assumes that no row dies.
	Sample sparse.Inputs[T]
	// Trace, if not nil, receives a timeline of all ranks for Perfetto. It is
	// complete once the pipeline is closed.
	Trace io.Writer
	// Local, which is read on every rank, lets each copy of the pipeline read its
	// own rows and write its own results.
	Local Local[T]
}

func (o Options[T]) validate(ranks int) error {
	if o.Stages < 0 || o.Stages > ranks {
		return fmt.Errorf("%d stages cannot run on %d ranks", o.Stages, ranks)
	}
	if o.Batch < 0 {
		return fmt.Errorf("a batch cannot have %d rows", o.Batch)
	}
	return nil
}

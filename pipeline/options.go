package pipeline

import (
	"errors"
	"fmt"
	"io"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/pipeline/internal/plan"
	"github.com/millrace-hpc/millrace/sparse"
)

// Options configure a pipeline. The zero value suits most. All ranks must give
// the same Stages, AutoStages, Batch, Fold, CategoriesOnly and Top. Each has its own
// Memory and Local, and the rest is read on rank 0.
type Options[T sparse.Float] struct {
	// Stages is how many ranks share the layers. If there are ranks enough for
	// several copies of the pipeline, each copy takes a batch whenever it has
	// room. Zero means one stage a rank, or the fastest number if a cut beside a
	// GPU would then cost more than it gains. No stage has less than one layer,
	// and a residual block is never split between stages.
	Stages int
	// AutoStages, in place of Stages, takes the number that the plan expects to be fastest.
	AutoStages bool
	// Memory is how many bytes of host memory this rank may take for its layers and rows.
	// Zero means its share of what is free under the limits of its cgroup, Slurm, its
	// rlimits and its node. Cuts, threads and Batch respect it, and Open fails if they can't.
	// Set GOMEMLIMIT too, or the garbage collector may let the heap grow to twice as much.
	Memory int64
	// Batch is how many input rows travel together. Zero chooses it from the
	// devices and the sample. A size that would take too much memory is lowered.
	Batch int
	// Fold computes identical neurons, and identical rows, only once.
	Fold bool
	// CategoriesOnly leaves the Values of each output empty.
	CategoriesOnly bool
	// Top is how many of each live row's best classes an output has in Best. The last
	// stage finds them, so with CategoriesOnly a row's other activations go nowhere.
	Top int
	// Sample is inputs like those to come, of which at most 2% are run to plan
	// the stages. If it is nil, the plan assumes that no row dies.
	Sample sparse.Inputs[T]
	// Trace, if not nil, receives a timeline of all ranks for Perfetto. It is
	// complete once the pipeline is closed.
	Trace io.Writer
	// Local, which is read on every rank, lets each copy of the pipeline read its
	// own rows and write its own results.
	Local *Local[T]
}

func (o Options[T]) validate(ranks int) error {
	if o.Stages < 0 || o.Stages > ranks {
		return fmt.Errorf("%d stages cannot run on %d ranks", o.Stages, ranks)
	}
	if o.Stages > 0 && o.AutoStages {
		return errors.New("a pipeline takes a number of Stages or AutoStages, not both")
	}
	if o.Memory < 0 {
		return fmt.Errorf("a Memory of %d is negative: use zero for the rank's share", o.Memory)
	}
	if o.Top < 0 {
		return fmt.Errorf("a Top of %d is negative: use zero for no classes", o.Top)
	}
	if o.Batch < 0 {
		return fmt.Errorf("a batch cannot have %d rows", o.Batch)
	}
	return nil
}

func (o Options[T]) forPlan() plan.Options {
	return plan.Options{
		Stages: o.Stages, AutoStages: o.AutoStages, Batch: o.Batch, Fold: o.Fold, ReturnsActivations: !o.CategoriesOnly, Top: o.Top,
		ElementBytes: raw.Size[T](),
	}
}

// computesValues reports whether the last stage must take the activations from its device.
func (o Options[T]) computesValues() bool { return !o.CategoriesOnly || o.Top > 0 }

package millrace

import (
	"io"
	"time"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/pipeline"
	"github.com/millrace-hpc/millrace/sparse"
)

// A Device is a kind of processor for a stage.
type Device string

// The kinds of device. The zero value means Auto.
const (
	Auto Device = "auto" // a GPU if there is one, and otherwise the CPU
	CPU  Device = "cpu"
	CUDA Device = "cuda"
)

// Options configure a pipeline that computes in precision T. The zero value is
// one rank, on a GPU or on all the cores that the process may use.
type Options[T sparse.Float] struct {
	// Ranks is how many ranks to run in this process.
	Ranks int
	// Group is the ranks of a job, for use in place of Ranks. All must give the
	// same network, RankTimeout, Stages, AutoStages, Batch, Fold, CategoriesOnly and Top.
	Group *collectives.Group
	// RankTimeout fails the pipeline, with an error that names the rank, if a rank
	// of Group gives no sign of life for this long: it is stopped, or its node is
	// down or cut off. A rank that is only slow or idle is never taken for dead.
	// It applies from when all ranks have called Open or Serve until the pipeline
	// is closed. Zero means no limit.
	RankTimeout time.Duration

	// Device may differ from rank to rank. A node's GPUs are dealt to its ranks.
	Device Device
	// Threads is how many threads a rank computes on, if it uses the CPU. Zero
	// deals a node's cores to its ranks.
	Threads int
	// Kernel is "avx512", "avx2" or "portable" for a rank that uses the CPU, or
	// empty for the fastest that it can run.
	Kernel string

	// Stages is how many ranks share the layers. Zero means all. With fewer,
	// copies of the pipeline share the inputs.
	Stages int
	// AutoStages, in place of Stages, takes the number that the plan expects to be fastest.
	AutoStages bool
	// Memory is how many bytes of host memory a rank may take, as [pipeline.Options]
	// describes. It may differ from rank to rank. Zero means its share of what is free.
	Memory int64
	// Batch is how many input rows travel together. Zero lets the plan choose.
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
	// Local lets each copy of the pipeline read its own rows, in [Pipeline.Deal], and
	// write its own results. Ranks in one process share it, and call it at once.
	Local pipeline.Local[T]

	// Trace, if not nil, receives a timeline of all ranks for Perfetto. It is
	// complete once the pipeline is closed.
	Trace io.Writer
	// Warn, if not nil, is told on rank 0 of what makes a run slower than its
	// user may expect: a GPU that Auto could not use, ranks left idle, or a batch
	// size or threads that were lowered to save memory.
	Warn func(message string)
}

func (o Options[T]) forPipeline() pipeline.Options[T] {
	return pipeline.Options[T]{
		Stages: o.Stages, Batch: o.Batch, Fold: o.Fold, CategoriesOnly: o.CategoriesOnly, Sample: o.Sample, Trace: o.Trace,
		Top: o.Top, AutoStages: o.AutoStages, Memory: o.Memory, Local: &o.Local,
	}
}

func (o Options[T]) warn(message string) {
	if o.Warn != nil {
		o.Warn(message)
	}
}

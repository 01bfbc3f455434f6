package job

import (
	"cmp"

	"github.com/millrace-hpc/millrace/internal/fileio/atomicfile"
	"github.com/millrace-hpc/millrace/internal/fileio/npy"
	"github.com/millrace-hpc/millrace/internal/job/checkpoint"
	"github.com/millrace-hpc/millrace/sparse"
)

// A localStore keeps activations in the output and the checkpoint on the rank that
// computed them, so that they need not travel to rank 0.
type localStore[T sparse.Float] struct {
	// used is the same on all ranks. If it is false the store holds nothing, and
	// whyNot gives the reason, unless there was no choice.
	used   bool
	whyNot string

	output     *atomicfile.Part // or nil
	checkpoint string           // the folder, or empty
	start

	// These are set by begin.
	rows *npy.RowWriter[T]
	part *checkpoint.Part[T]
}

// A start is what a store learns from rank 0 before the first batch.
type start struct {
	// The output is Rows × Width.
	Rows, Width int
	// Offset is the row of the output that the pipeline numbers 0.
	Offset   int
	Identity checkpoint.Identity
}

func (f *localStore[T]) begin() {
	if f.output != nil {
		f.rows = npy.NewRowWriter[T](f.output, f.Rows, f.Width)
	}
	if f.checkpoint != "" {
		f.part = checkpoint.NewPart[T](f.checkpoint, f.Identity)
	}
}

// finish takes the activations out of an output that this rank has just computed.
func (f *localStore[T]) finish(out *sparse.Output[T]) error {
	renumber(out, f.Offset)
	if f.part != nil {
		if err := f.part.Append(out); err != nil {
			return err
		}
	}
	err := f.recorded(out)
	out.Values = nil
	return err
}

// recorded takes an output that is in the checkpoint, if there is one.
func (f *localStore[T]) recorded(out *sparse.Output[T]) error {
	if f.rows == nil {
		return nil
	}
	return f.rows.Write(out)
}

// Close makes durable what this rank has written. Rank 0 commits only afterwards.
func (f *localStore[T]) Close() (err error) {
	if f.output != nil {
		err = f.output.Finish()
	}
	if f.part != nil {
		err = cmp.Or(err, f.part.Close())
	}
	return err
}

// discard does not wait for the disk.
func (f *localStore[T]) discard() {
	if f.output != nil {
		f.output.Close()
	}
}

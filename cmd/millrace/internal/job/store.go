package job

import (
	"cmp"

	"github.com/millrace-hpc/millrace/cmd/millrace/internal/checkpoint"
	"github.com/millrace-hpc/millrace/internal/fileio/atomicfile"
	"github.com/millrace-hpc/millrace/internal/fileio/npy"
	"github.com/millrace-hpc/millrace/sparse"
)

// A finisher stores activations on the rank that computed them, and makes a
// [summary] of each output for rank 0.
type finisher[T sparse.Float] struct {
	output     *atomicfile.Part // or nil
	checkpoint string           // the folder, or empty

	// These are set by begin.
	rows *npy.RowWriter[T]
	part *checkpoint.Part[T]
	top  int
}

func (f *finisher[T]) begin(s start) {
	if f.top = s.Top; f.output != nil {
		f.rows = npy.NewRowWriter[T](f.output, s.Rows, s.Width)
	}
	if f.checkpoint != "" {
		f.part = checkpoint.NewPart[T](f.checkpoint, s.Identity)
	}
}

// computed takes an output that this rank has just computed.
func (f *finisher[T]) computed(out *sparse.Output[T]) (summary[T], error) {
	if f.part != nil {
		if err := f.part.Append(out); err != nil {
			return summary[T]{}, err
		}
	}
	return f.recorded(out)
}

// recorded takes an output that is in the checkpoint, if there is one.
func (f *finisher[T]) recorded(out *sparse.Output[T]) (summary[T], error) {
	if f.rows != nil {
		if err := f.rows.Write(out); err != nil {
			return summary[T]{}, err
		}
	}
	return summarise(out, f.top), nil
}

// Close makes durable what this rank has written. Rank 0 commits only afterwards.
func (f *finisher[T]) Close() (err error) {
	if f.output != nil {
		err = f.output.Finish()
	}
	if f.part != nil {
		err = cmp.Or(err, f.part.Close())
	}
	return err
}

// discard does not wait for the disk.
func (f *finisher[T]) discard() {
	if f.output != nil {
		f.output.Close()
	}
}

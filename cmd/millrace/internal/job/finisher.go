package job

import (
	"cmp"

	"github.com/millrace-hpc/millrace/cmd/millrace/internal/checkpoint"
	"github.com/millrace-hpc/millrace/internal/atomicfile"
	"github.com/millrace-hpc/millrace/internal/npy"
	"github.com/millrace-hpc/millrace/internal/topk"
	"github.com/millrace-hpc/millrace/sparse"
)

// A finisher stores activations on the rank that computed them, and makes a
// [summary] of each output for rank 0.
type finisher[T sparse.Float] struct {
	output     *atomicfile.Part // or nil
	checkpoint string           // the folder, or empty

	// These are set by begin.
	rows    *npy.RowWriter[T]
	part    *checkpoint.Part[T]
	top     int
	classes []int // reused from row to row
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
	s := &sparse.Output[T]{First: out.First, Rows: out.Rows, Width: 2 * f.top, Live: out.Live}
	if f.top == 0 {
		return summary[T]{s}, nil
	}
	s.Values = make([]T, 0, len(out.Live)*s.Width)
	for k := range out.Live {
		scores := out.Values[k*out.Width:][:out.Width]
		f.classes = topk.Best(f.classes[:0], scores, f.top)
		for _, class := range f.classes {
			s.Values = append(s.Values, T(class), scores[class])
		}
	}
	return summary[T]{s}, nil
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

// A summary is an output in which each live row has only its best classes, if any are
// wanted: a class and its score in turn, best first. A float32 holds any class
// exactly, since a layer has at most 2²⁴ neurons.
type summary[T sparse.Float] struct{ *sparse.Output[T] }

// split returns the scores as an output, and the class of each.
func (s summary[T]) split() (scores *sparse.Output[T], classes []int) {
	scores = &sparse.Output[T]{First: s.First, Rows: s.Rows, Width: s.Width / 2, Live: s.Live, Values: make([]T, len(s.Values)/2)}
	classes = make([]int, len(scores.Values))
	for k := range classes {
		classes[k], scores.Values[k] = int(s.Values[2*k]), s.Values[2*k+1]
	}
	return scores, classes
}

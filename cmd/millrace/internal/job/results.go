package job

import (
	"io"
	"os"

	"github.com/millrace-hpc/millrace/cmd/millrace/internal/checkpoint"
	"github.com/millrace-hpc/millrace/internal/atomicfile"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

// Results says where a job's results go. Any field may be left empty.
type Results[T sparse.Float] struct {
	Categories, Output, Predictions, Trace string
	// Checkpoint is a folder in which to record finished rows, and from which to resume.
	Checkpoint string
	// Top is how many classes a row has in Predictions.
	Top int
	// Inspect sees each output, in order.
	Inspect func(*sparse.Output[T])
	// Judged says that the outputs may be compared with labels or with expected ones.
	Judged bool
}

func (r Results[T]) needValues() bool {
	return r.Output != "" || r.Predictions != "" || r.Inspect != nil || r.Judged
}

// A sink is the files of a job's results, untouched until it is committed.
type sink[T sparse.Float] struct {
	Results[T]
	writers  []*files.Writer[T]
	timeline *atomicfile.File
	// log outlasts a failure, unlike the files.
	log *checkpoint.Log[T]
	// live counts the rows that end non-zero. They are also added to categories, unless that is nil.
	live       int
	categories []int
	// judges see each output, in order.
	judges []judge[T]
}

// create finds out, before any work is done, whether the files can be written.
func (r Results[T]) create() (*sink[T], error) {
	s := &sink[T]{Results: r}
	var err error
	if r.Categories != "" {
		err = s.add(files.CreateCategories[T](r.Categories))
	}
	if err == nil && r.Predictions != "" {
		err = s.add(files.CreatePredictions[T](r.Predictions, r.Top))
	}
	if err == nil && r.Trace != "" {
		path := r.Trace
		if path == "-" {
			path = "/dev/stdout"
		}
		s.timeline, err = atomicfile.Create(path)
	}
	if err == nil && r.Output != "" {
		err = tryOutput[T](r.Output)
	}
	if err == nil && r.Checkpoint != "" {
		s.log, err = checkpoint.Open[T](r.Checkpoint)
	}
	if err != nil {
		s.discard()
		return nil, err
	}
	return s, nil
}

// tryOutput stands in for creating the output, whose shape is not yet known.
func tryOutput[T sparse.Float](path string) error {
	if info, err := os.Stat(path); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
		return nil // its reader would take the trial's end for the output's
	}
	w, err := files.CreateOutput[T](path, 1, 1)
	if err == nil {
		w.Discard()
	}
	return err
}

func (s *sink[T]) add(w *files.Writer[T], err error) error {
	if err == nil {
		s.writers = append(s.writers, w)
	}
	return err
}

func (s *sink[T]) trace() io.Writer {
	if s.timeline == nil {
		return nil
	}
	return s.timeline
}

// begin gives the shape of the outputs to come.
func (s *sink[T]) begin(rows, width int) error {
	if s.Output == "" {
		return nil
	}
	return s.add(files.CreateOutput[T](s.Output, rows, width))
}

// write takes an output that has just been computed.
func (s *sink[T]) write(out *sparse.Output[T]) error {
	if s.log != nil {
		if err := s.log.Append(out); err != nil {
			return err
		}
	}
	return s.deliver(out)
}

func (s *sink[T]) deliver(out *sparse.Output[T]) error {
	s.live += len(out.Live)
	if s.categories != nil {
		s.categories = append(s.categories, out.Live...)
	}
	if s.Inspect != nil {
		s.Inspect(out)
	}
	for _, j := range s.judges {
		if err := j.See(out); err != nil {
			return err
		}
	}
	for _, w := range s.writers {
		if err := w.Write(out); err != nil {
			return err
		}
	}
	return nil
}

// flush waits until the checkpoint is on the disk. It may overlap any call.
func (s *sink[T]) flush() error {
	if s.log == nil {
		return nil
	}
	return s.log.Flush()
}

func (s *sink[T]) commit() error {
	for _, w := range s.writers {
		if err := w.Commit(); err != nil {
			return err
		}
	}
	if s.timeline != nil {
		return s.timeline.Commit()
	}
	return nil
}

func (s *sink[T]) discard() {
	for _, w := range s.writers {
		w.Discard()
	}
	if s.timeline != nil {
		s.timeline.Discard()
	}
	if s.log != nil {
		s.log.Close()
	}
}

package job

import (
	"errors"
	"fmt"
	"os"

	"github.com/millrace-hpc/millrace/internal/fileio/atomicfile"
	"github.com/millrace-hpc/millrace/internal/fileio/dataset"
	"github.com/millrace-hpc/millrace/internal/fileio/npy"
	"github.com/millrace-hpc/millrace/internal/fileio/outfile"
	"github.com/millrace-hpc/millrace/internal/job/checkpoint"
	"github.com/millrace-hpc/millrace/internal/kernel/scan"
	"github.com/millrace-hpc/millrace/internal/kernel/topk"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/sparse"
)

// Results says where a job's results go. Any field may be left empty.
type Results struct {
	Categories, Output, Predictions, Trace string
	// Checkpoint is a folder in which to record finished rows, and from which to resume.
	Checkpoint string
	// Top is how many classes a row has in Predictions.
	Top int
	// Named makes Predictions a table of the inputs' kept columns and the classes' names.
	Named bool
}

// A sink is the files of a job's results, untouched until it is committed.
type sink[T sparse.Float] struct {
	Results
	spec    Spec[T]
	writers []*outfile.Writer[T]
	// If the store is used, the output is sharedOutput, and not one of the writers.
	store        *localStore[T]
	sharedOutput *atomicfile.File
	timeline     *atomicfile.File
	// log outlasts a failure, unlike the files.
	log *checkpoint.Log[T]
	// live counts the rows that end non-zero. They are also added to categories, unless that is nil.
	live       int
	categories []int
	// judges see each output, in order.
	judges []judge[T]
	rule   classRule[T]
}

// createSink finds out, before any work is done, whether the files can be written.
func createSink[T sparse.Float](spec Spec[T]) (*sink[T], error) {
	r := spec.Results
	s := &sink[T]{Results: r, spec: spec}
	var err error
	if r.Categories != "" {
		err = s.add(outfile.CreateCategories[T](r.Categories))
	}
	if err == nil && r.Predictions != "" && r.Named {
		err = try(r.Predictions, func() (*outfile.Writer[T], error) { return outfile.CreatePredictions[T](r.Predictions, r.Top) })
	} else if err == nil && r.Predictions != "" {
		err = s.add(outfile.CreatePredictions[T](r.Predictions, r.Top))
	}
	if err == nil && r.Trace != "" {
		path := r.Trace
		if path == "-" {
			path = "/dev/stdout"
		}
		s.timeline, err = atomicfile.Create(path)
	}
	if err == nil && r.Output != "" {
		err = try(r.Output, func() (*outfile.Writer[T], error) { return outfile.CreateOutput[T](r.Output, 1, 1) })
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

// try stands in for creating a file that can't be begun until the inputs are open.
func try[T sparse.Float](path string, create func() (*outfile.Writer[T], error)) error {
	if isPipe(path) {
		return nil // its reader would take the trial's end for the output's
	}
	w, err := create()
	if err == nil {
		w.Discard()
	}
	return err
}

func isPipe(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&os.ModeNamedPipe != 0
}

func (s *sink[T]) add(w *outfile.Writer[T], err error) error {
	if err == nil {
		s.writers = append(s.writers, w)
	}
	return err
}

// begin gives the inputs, and the width of the outputs to come.
func (s *sink[T]) begin(inputs sparse.Inputs[T], width int) error {
	rows, _ := inputs.Dims()
	if s.Named && s.Predictions != "" {
		table, ok := inputs.(*dataset.Inputs[T])
		if !ok {
			return errors.New("only inputs from files have columns to keep")
		}
		if err := s.add(outfile.CreateNamedPredictions[T](s.Predictions, s.Top, table.Kept(), s.spec.Answers.Classes)); err != nil {
			return err
		}
	}
	if s.Output == "" {
		return nil
	}
	if s.sharedOutput != nil {
		_, err := s.sharedOutput.WriteAt(npy.Header[T](rows, width), 0)
		return err
	}
	return s.add(outfile.CreateOutput[T](s.Output, rows, width))
}

// unshareOutput drops the output that last stages were to write.
func (s *sink[T]) unshareOutput() {
	if s.sharedOutput != nil {
		s.sharedOutput.Discard()
		s.sharedOutput = nil
	}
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

// replay takes an output from the checkpoint, and does for it what a last stage would.
func (s *sink[T]) replay(out *sparse.Output[T]) error {
	if !scan.Finite(out.Values) {
		return fmt.Errorf("can't resume from %s: it holds results that overflowed; remove it, and give --precision 64", quote.Name(s.Checkpoint))
	}
	if top := s.spec.Options.Top; out.Best.Top > 0 {
		out.Best = topk.First(out.Best, top)
	} else {
		out.Best = topk.Find(out.Values, out.Width, top)
	}
	if err := s.store.recorded(out); err != nil {
		return err
	}
	return s.deliver(out)
}

func (s *sink[T]) deliver(out *sparse.Output[T]) error {
	s.live += len(out.Live)
	if s.categories != nil {
		s.categories = append(s.categories, out.Live...)
	}
	s.rule.apply(out.Best)
	if s.spec.Inspect != nil {
		s.spec.Inspect(out)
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
	if s.sharedOutput != nil {
		if err := s.sharedOutput.Commit(); err != nil {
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
	s.unshareOutput()
	if s.timeline != nil {
		s.timeline.Discard()
	}
	if s.log != nil {
		s.log.Close()
	}
	for _, j := range s.judges {
		_ = closeFiles(j) // each part of a file was checked as it was read
	}
}

package job

import (
	"fmt"
	"io"
	"os"

	"github.com/millrace-hpc/millrace/cmd/millrace/internal/checkpoint"
	"github.com/millrace-hpc/millrace/internal/fileio/atomicfile"
	"github.com/millrace-hpc/millrace/internal/fileio/npy"
	"github.com/millrace-hpc/millrace/internal/fileio/outfile"
	"github.com/millrace-hpc/millrace/internal/kernel/scan"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/sparse"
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
	writers []*outfile.Writer[T]
	// predictions is one of the writers, or nil.
	predictions *outfile.Writer[T]
	// finisher is set if last stages write their own results, and send rank 0 summaries.
	// The output is then sharedOutput, and not one of the writers.
	finisher     *finisher[T]
	sharedOutput *atomicfile.File
	width        int // of the last layer
	timeline     *atomicfile.File
	// log outlasts a failure, unlike the files.
	log *checkpoint.Log[T]
	// live counts the rows that end non-zero. They are also added to categories, unless that is nil.
	live       int
	categories []int
	// judges see each output, in order.
	judges judges[T]
	rule   classRule[T]
}

// create finds out, before any work is done, whether the files can be written.
func (r Results[T]) create() (*sink[T], error) {
	s := &sink[T]{Results: r}
	var err error
	if r.Categories != "" {
		err = s.add(outfile.CreateCategories[T](r.Categories))
	}
	if err == nil && r.Predictions != "" {
		s.predictions, err = outfile.CreatePredictions[T](r.Predictions, r.Top)
		err = s.add(s.predictions, err)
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
	if isPipe(path) {
		return nil // its reader would take the trial's end for the output's
	}
	w, err := outfile.CreateOutput[T](path, 1, 1)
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

func (s *sink[T]) trace() io.Writer {
	if s.timeline == nil {
		return nil
	}
	return s.timeline
}

// begin gives the shape of the outputs to come.
func (s *sink[T]) begin(rows, width int) error {
	if s.width = width; s.Output == "" {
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

// classesNeeded returns how many of each row's best classes a summary must have.
func (s *sink[T]) classesNeeded() int {
	switch {
	case s.predictions != nil:
		return min(s.Top, s.width)
	case s.judges.scorer != nil:
		return 1
	}
	return 0
}

// write takes an output that has just been computed, which is a summary if there is a finisher.
func (s *sink[T]) write(out *sparse.Output[T]) error {
	record := out
	if s.finisher != nil {
		record = &sparse.Output[T]{First: out.First, Rows: out.Rows, Width: s.width, Live: out.Live}
	}
	if s.log != nil {
		if err := s.log.Append(record); err != nil {
			return err
		}
	}
	if s.finisher != nil {
		return s.deliverSummary(summary[T]{out}, out)
	}
	return s.deliver(out)
}

// replay takes an output from the checkpoint.
func (s *sink[T]) replay(out *sparse.Output[T]) error {
	if !scan.Finite(out.Values) {
		return fmt.Errorf("can't resume from %s: it holds results that overflowed; remove it, and give --precision 64", quote.Name(s.Checkpoint))
	}
	if s.finisher == nil {
		return s.deliver(out)
	}
	summary, err := s.finisher.recorded(out)
	if err != nil {
		return err
	}
	return s.deliverSummary(summary, out)
}

func (s *sink[T]) deliver(out *sparse.Output[T]) error {
	if s.Inspect != nil {
		s.Inspect(out)
	}
	if s.judges.comparer != nil {
		if err := s.judges.comparer.see(out); err != nil {
			return err
		}
	}
	return s.deliverSummary(summarise(out, s.classesNeeded()), out)
}

// deliverSummary passes on the best classes of an output. The output itself need
// have its activations only if one of the writers stores them.
func (s *sink[T]) deliverSummary(summary summary[T], out *sparse.Output[T]) (err error) {
	if s.live += len(out.Live); s.categories != nil {
		s.categories = append(s.categories, out.Live...)
	}
	scores, classes := s.rule.classify(summary)
	if s.judges.scorer != nil {
		s.judges.scorer.see(scores, classes)
	}
	for _, w := range s.writers {
		if w == s.predictions {
			err = w.WriteBest(scores, classes)
		} else {
			err = w.Write(out)
		}
		if err != nil {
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
}

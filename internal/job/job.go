// Package job takes one run of a network from its files to its report. The
// commands infer, demo and bench infer are all jobs.
package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-hpc/millrace"
	"github.com/millrace-hpc/millrace/internal/fileio/dataset"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/pipeline"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files"
)

// A Spec describes a job. Ranks other than 0 use only Network, SharedInputs,
// Options, the checkpoint's folder and what Results and Answers need of each row.
type Spec[T sparse.Float] struct {
	// Start is when reading began.
	Start time.Time
	// Network is closed, if it can be, once all rows are computed.
	Network sparse.Network
	// Inputs is called while the network loads. What it returns is closed
	// afterwards, if it can be.
	Inputs func() (sparse.Inputs[T], error)
	// SharedInputs, if not nil, opens the same inputs on all ranks together. It is
	// tried first wherever there may be several copies of the pipeline.
	SharedInputs func(context.Context, dataset.Peers) (sparse.Inputs[T], error)
	Options      millrace.Options[T]
	// Repeat is how many times to run, if more than once. The report is that of
	// the median run, and the results are those of the last.
	Repeat  int
	Answers Answers
	Results Results
	// Inspect, if not nil, sees each output, in order.
	Inspect func(*sparse.Output[T])
	// Drain is for a job with a checkpoint. Its end makes the job finish the rows
	// in flight and return [ErrDrained].
	Drain context.Context
	// Progress is told how many rows are done, of those that all the runs compute.
	Progress func(done, total int)
}

func (s Spec[T]) warnf(format string, args ...any) {
	if s.Options.Warn != nil {
		s.Options.Warn(fmt.Sprintf(format, args...))
	}
}

// Run does a job. Only rank 0 gets a report.
func Run[T sparse.Float](ctx context.Context, spec Spec[T]) (*Report, error) {
	if spec.Results.Predictions != "" {
		spec.Options.Top = spec.Results.Top
	} else if spec.Answers.Labelled {
		spec.Options.Top = 1
	}
	if spec.Answers.LabelSets {
		spec.Options.Top = max(spec.Options.Top, precisionDepth)
	}
	spec.Options.CategoriesOnly = spec.Results.Output == "" && spec.Inspect == nil && spec.Answers.Expect == ""
	if group := spec.Options.Group; group != nil && group.Rank() != 0 {
		return nil, serve(ctx, spec)
	}

	var truth []int
	var err error
	if spec.Answers.Truth != "" {
		if truth, err = files.ReadCategories(spec.Answers.Truth); err != nil {
			return nil, err
		}
	}
	sink, err := createSink(spec)
	if err != nil {
		return nil, err
	}
	defer sink.discard()
	if spec.Answers.Truth != "" {
		sink.categories = make([]int, 0, len(truth))
	}
	// A launcher kills a job about a second after telling it to stop, so flush the
	// checkpoint as soon as ctx ends, without waiting for any other rank.
	defer context.AfterFunc(ctx, func() { _ = sink.flush() })()

	ctx, fail := failable(ctx, spec.Options.Group)
	defer fail(nil)
	if sink.store, err = openStore(ctx, spec, sink); err != nil {
		return nil, err
	}
	defer sink.store.discard()
	inputs := openInputs(ctx, spec, fail)
	defer inputs.release()
	spec.Options.Sample, spec.Options.Trace = inputs, sink.timeline // a nil pointer means no trace
	if spec.mayShareInputs() {
		spec.Options.Local.Inputs = inputs
	}
	if sink.store.used {
		spec.Options.Local.Finish = sink.store.finish
	}
	opening := time.Now()
	p, err := millrace.Open(ctx, spec.Network, spec.Options)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	// After a failure the pipeline must stop at once, and not be closed as if all were well.
	defer func() {
		fail(err)
		_ = p.Close() // on success it was closed above, and otherwise it only repeats err
	}()
	if err = inputs.wait(); err != nil {
		return nil, err
	}

	opened := p.Report()
	rows, _ := inputs.Dims()
	if err = sink.begin(inputs.Inputs, opened.Out); err != nil {
		return nil, err
	}
	if err = sink.addJudges(ctx, inputs.Inputs, opened.Out); err != nil {
		return nil, err
	}
	resumed, err := sink.resume(ctx, inputs, opened)
	if err != nil {
		return nil, err
	}
	ready := time.Since(spec.Start)
	median, err := repeat(ctx, p.Pipeline, inputs, resumed, sink)
	finish := func() error {
		if err := p.Close(); err != nil {
			return err
		}
		return confirmFiles(ctx, spec.Options.Group, spec.Network, inputs.Inputs, sink.store)
	}
	if errors.Is(err, ErrDrained) {
		if err = cmp.Or(sink.flush(), finish()); err == nil {
			return nil, fmt.Errorf("%w, with %d of %d rows in %s", ErrDrained, sink.log.Rows(), rows, quote.Name(sink.Checkpoint))
		}
	}
	if err != nil {
		return nil, err
	}
	if err = finish(); err != nil {
		return nil, err
	}
	if err = sink.commit(); err != nil {
		return nil, err
	}

	// The network and the inputs are read side by side.
	load := min(max(opening.Sub(spec.Start)+opened.Load, inputs.readAt.Sub(spec.Start)), ready)
	report := newReport[T](opened, median, rows, load, ready-load)
	report.Fold, report.Categories, report.Route = spec.Options.Fold, sink.live, newRoute(inputs, sink.store, sink.Output != "")
	if resumed > 0 {
		report.Resumed, report.ResumedRows, report.EdgesPerSecond = true, resumed, nil
	}
	if spec.Answers.Truth != "" {
		report.judge(sink.categories, truth)
	}
	for _, j := range sink.judges {
		j.Report(report)
	}
	return report, nil
}

// A timedRun is one pass over all the inputs.
type timedRun struct {
	elapsed time.Duration
	stages  []pipeline.Stage
}

// repeat runs the inputs from row first on, Spec.Repeat times, and returns the median run.
func repeat[T sparse.Float](ctx context.Context, p *pipeline.Pipeline[T], inputs *pendingInputs[T], first int, sink *sink[T]) (timedRun, error) {
	spec, offset := sink.spec, sink.store.Offset
	if sink.log != nil {
		var stop func() bool
		ctx, stop = untilDrained(ctx, spec.Drain)
		defer stop()
	}
	rest := remaining[T]{inputs.Inputs, first}
	outputs := p.Run(ctx, rest)
	if inputs.shared {
		outputs = p.Deal(ctx, first)
	}
	runs := make([]timedRun, max(spec.Repeat, 1))
	rows, _ := rest.Dims()
	done := 0
	spec.Progress(0, len(runs)*rows)
	for i := range runs {
		before, start := p.Report().Stages, time.Now()
		for out, err := range outputs {
			if err == nil && i == len(runs)-1 {
				renumber(out, offset)
				err = sink.write(out)
			}
			if err != nil {
				return timedRun{}, explainOverflow[T](err, offset)
			}
			done += out.Rows
			spec.Progress(done, len(runs)*rows)
		}
		runs[i] = timedRun{time.Since(start), p.Report().Stages}
		for rank, was := range before {
			s := &runs[i].stages[rank]
			s.Rows, s.Busy, s.Kernel = s.Rows-was.Rows, s.Busy-was.Busy, s.Kernel-was.Kernel
		}
	}
	slices.SortFunc(runs, func(a, b timedRun) int { return cmp.Compare(a.elapsed, b.elapsed) })
	return runs[len(runs)/2], nil
}

// explainOverflow gives an overflow's row as the results number it, and the command's remedy.
func explainOverflow[T sparse.Float](err error, offset int) error {
	overflow, ok := errors.AsType[pipeline.OverflowError](err)
	if !ok {
		return err
	}
	precision, remedy := "float32", "give --precision 64"
	if raw.Size[T]() == 8 {
		precision, remedy = "float64", "scale the inputs down, or limit the activations with --cap"
	}
	return fmt.Errorf("row %d overflows %s, so its results hold an infinity or a NaN; %s. "+
		"If the model looks up ids or categories, or divides or takes roots or logarithms, the row may instead have a value that it cannot take", offset+overflow.Row+1, precision, remedy)
}

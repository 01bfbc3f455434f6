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
	Repeat int
	// Truth is a file of the right categories, or empty.
	Truth string
	// Answers are compared with the outputs, if Results.Judged is set.
	Answers Answers
	Results Results[T]
	// Drain, once closed, makes a job with a checkpoint finish the rows in flight
	// and return [ErrDrained].
	Drain <-chan struct{}
	// Progress is told how many rows are done, of those that all the runs compute.
	Progress func(done, total int)
}

// needsValues reports whether the job has a use for all of a row's activations.
func (s Spec[T]) needsValues() bool {
	r := s.Results
	return r.Output != "" || r.Inspect != nil || s.Answers.Expect != "" || r.Checkpoint != "" && r.recordsValues()
}

// Run does a job. Only rank 0 gets a report.
func Run[T sparse.Float](ctx context.Context, spec Spec[T]) (*Report, error) {
	spec.Options.CategoriesOnly, spec.Options.Top = !spec.needsValues(), spec.Results.top()
	if group := spec.Options.Group; group != nil && group.Rank() != 0 {
		return nil, serve(ctx, spec)
	}

	var truth []int
	var err error
	if spec.Truth != "" {
		if truth, err = files.ReadCategories(spec.Truth); err != nil {
			return nil, err
		}
	}
	sink, err := spec.Results.create()
	if err != nil {
		return nil, err
	}
	defer sink.discard()
	if spec.Truth != "" {
		sink.categories = make([]int, 0, len(truth))
	}
	// A launcher kills a job about a second after telling it to stop, so flush the
	// checkpoint as soon as ctx ends, without waiting for any other rank.
	defer context.AfterFunc(ctx, func() { _ = sink.flush() })()

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	own := newCopyFiles(ctx, spec)
	if err = own.routeResults(ctx, sink); err != nil {
		return nil, err
	}
	defer own.discard()
	sink.store = own.store
	inputs := readInputs(ctx, own.openInputs, func(err error) {
		if spec.Options.Group != nil {
			spec.Options.Group.Abort(err)
		}
		fail(err)
	})
	defer inputs.close()
	spec.Options.Sample, spec.Options.Trace, spec.Options.Local = inputs, sink.trace(), own.local()
	opening := time.Now()
	p, err := millrace.Open(ctx, spec.Network, spec.Options)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	// After a failure the pipeline must stop at once, and not be closed as if all were well.
	defer func() {
		if fail(err); err != nil && spec.Options.Group != nil {
			spec.Options.Group.Abort(err)
		}
		_ = p.Close() // on success it was closed above, and otherwise it only repeats err
	}()
	if err = inputs.wait(); err != nil {
		return nil, err
	}

	opened := p.Report()
	rows, _ := inputs.Dims()
	if err = sink.begin(rows, opened.Out); err != nil {
		return nil, err
	}
	if sink.judges, err = newJudges(spec, inputs.Inputs, opened.Out); err != nil {
		return nil, err
	}
	defer sink.judges.close()
	if sink.Predictions != "" || sink.judges.scorer != nil {
		if sink.rule, err = newClassRule[T](ctx, spec.Network, opened.Out); err != nil {
			return nil, err
		}
	}
	resumed, err := resume(ctx, own, opened, sink)
	if err != nil {
		return nil, err
	}
	ready := time.Since(spec.Start)
	median, err := repeat(ctx, p.Pipeline, own, sink)
	finish := func() error {
		if err := p.Close(); err != nil {
			return err
		}
		return confirmFiles(ctx, spec.Options.Group, spec.Network, inputs.Inputs, own)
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
	report.Fold, report.Categories, report.Route = spec.Options.Fold, sink.live, own.report()
	if resumed > 0 {
		report.Resumed, report.ResumedRows, report.EdgesPerSecond = true, resumed, nil
	}
	if spec.Truth != "" {
		report.judge(sink.categories, truth)
	}
	sink.judges.report(report)
	return report, nil
}

// A timedRun is one pass over all the inputs.
type timedRun struct {
	elapsed time.Duration
	stages  []pipeline.Stage
}

// repeat runs the inputs spec.Repeat times, and returns the median run.
func repeat[T sparse.Float](ctx context.Context, p *pipeline.Pipeline[T], own *copyFiles[T], sink *sink[T]) (timedRun, error) {
	spec := own.spec
	if sink.log != nil {
		var stop func()
		ctx, stop = untilDrained(ctx, spec.Drain)
		defer stop()
	}
	runs := make([]timedRun, max(spec.Repeat, 1))
	rows, _ := own.Dims()
	rows -= own.first
	done := 0
	spec.Progress(0, len(runs)*rows)
	for i := range runs {
		before, start := p.Report().Stages, time.Now()
		for out, err := range own.run(ctx, p) {
			if err == nil && i == len(runs)-1 {
				own.renumber(out)
				err = sink.write(out)
			}
			if err != nil {
				return timedRun{}, own.explainOverflow(err)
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

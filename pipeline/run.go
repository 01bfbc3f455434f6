package pipeline

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/millrace-hpc/millrace/internal/argument"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/sparse"
)

// reorderWindows is how many windows of results may wait for an earlier one
// from a slower copy, or for the caller.
const reorderWindows = 2

// Run yields the results of inputs, in order, a batch at a time. If ctx ends or
// the loop is left, it first lets the batches in flight finish, and the pipeline
// can be used again. An error is the last thing yielded.
func (p *Pipeline[T]) Run(ctx context.Context, inputs sparse.Inputs[T]) iter.Seq2[*sparse.Output[T], error] {
	return func(yield func(*sparse.Output[T], error) bool) {
		feed := func(ctx context.Context, submissions chan<- submission[T]) error {
			_, err := p.feed(ctx, inputs, 0, submissions)
			return err
		}
		if err := p.flow(ctx, feed, func(out *sparse.Output[T], _ bool) bool { return out.Rows == 0 || yield(out, nil) }); err != nil {
			yield(nil, err)
		}
	}
}

// Infer returns the results of inputs as one output.
func (p *Pipeline[T]) Infer(ctx context.Context, inputs sparse.Inputs[T]) (*sparse.Output[T], error) {
	var whole *sparse.Output[T]
	for out, err := range p.Run(ctx, inputs) {
		if err != nil {
			return nil, err
		}
		whole = join(whole, out)
	}
	if whole == nil {
		return &sparse.Output[T]{Width: p.width()}, nil
	}
	return whole, nil
}

// Stream yields one output for each batch from a channel, in order, until the
// channel is closed. Rows are numbered on from batch to batch. Several batches
// are in flight at once, and none may be changed until its output is yielded.
// It stops as [Pipeline.Run] does.
func (p *Pipeline[T]) Stream(ctx context.Context, batches <-chan *sparse.Batch[T]) iter.Seq2[*sparse.Output[T], error] {
	feed := func(ctx context.Context, submissions chan<- submission[T]) error {
		if err := argument.Require("channel of batches", batches); err != nil {
			return err
		}
		for first := 0; ; {
			select {
			case batch, open := <-batches:
				if !open {
					return nil
				}
				rows, err := p.feed(ctx, batch, first, submissions)
				if err != nil {
					return err
				}
				first += rows
			case <-p.stopped:
				return p.err
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	}
	return func(yield func(*sparse.Output[T], error) bool) {
		var whole *sparse.Output[T]
		err := p.flow(ctx, feed, func(out *sparse.Output[T], last bool) bool {
			if whole = join(whole, out); !last {
				return true
			}
			out, whole = whole, nil
			return yield(out, nil)
		})
		if err != nil {
			yield(nil, err)
		}
	}
}

// A submission is a batch in flight, and whether it is the last of its inputs.
type submission[T sparse.Float] struct {
	*ticket[T]
	last bool
}

// flow runs feed in a goroutine, and hands the outputs of its submissions to consume
// for as long as that returns true.
func (p *Pipeline[T]) flow(ctx context.Context, feed func(context.Context, chan<- submission[T]) error, consume func(out *sparse.Output[T], last bool) bool) error {
	if err := cmp.Or(p.checkOpened(), argument.Require("context", ctx)); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	submissions := make(chan submission[T], reorderWindows*cap(p.free))
	feedErr := errors.New("the inputs ended the goroutine that read them, as t.Fatal does")
	go func() {
		defer close(submissions)
		feedErr = panics.Catch(func() error { return feed(ctx, submissions) })
		if _, panicked := errors.AsType[*panics.Error](feedErr); panicked {
			p.stop(feedErr)
			<-p.stopped
		}
	}()
	defer func() {
		cancel()
		for unwanted := range submissions {
			_, _ = p.await(unwanted.ticket) // a failure stays in p.err for the next call
		}
	}()

	for s := range submissions {
		out, err := p.await(s.ticket)
		if err != nil || !consume(out, s.last) {
			return err
		}
	}
	return feedErr
}

// feed submits inputs a batch at a time, and returns the number of rows. Inputs with
// no rows give one empty submission, since Stream owes an output for them too.
func (p *Pipeline[T]) feed(ctx context.Context, inputs sparse.Inputs[T], first int, submissions chan<- submission[T]) (int, error) {
	if err := argument.Require("inputs", inputs); err != nil {
		return 0, err
	}
	in, err := checkInputs(inputs, p.worker.layers[0].In)
	if err != nil {
		return 0, err
	}
	if in.rows == 0 {
		t := &ticket[T]{out: sparse.Output[T]{First: first, Width: p.width()}, done: make(chan struct{})}
		close(t.done)
		submissions <- submission[T]{t, true}
	}
	for from := 0; from < in.rows; {
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		end := from + min(p.worker.plan.Batch, in.rows-from)
		batch, err := in.slice(from, end)
		if err != nil {
			return 0, err
		}
		t, err := p.submit(ctx, batch, first+from)
		if err != nil {
			return 0, err
		}
		submissions <- submission[T]{t, end == in.rows}
		from = end
	}
	return in.rows, nil
}

// join appends an output to the one before it, which may be nil.
func join[T sparse.Float](whole, next *sparse.Output[T]) *sparse.Output[T] {
	if whole == nil {
		return next
	}
	whole.Rows += next.Rows
	whole.Live, whole.Values = append(whole.Live, next.Live...), append(whole.Values, next.Values...)
	return whole
}

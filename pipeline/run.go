package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/millrace-hpc/millrace/internal/argument"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// reorderFactor limits the results that wait for an earlier one from a slower copy, or
// for the caller. They may be this many times the batches that can be in flight.
const reorderFactor = 2

// Run yields the results of inputs, in order, a batch at a time. If ctx ends or
// the loop is left, it first lets the batches in flight finish, and the pipeline
// can be used again. An error is the last thing yielded.
func (p *Pipeline[T]) Run(ctx context.Context, inputs sparse.Inputs[T]) iter.Seq2[*sparse.Output[T], error] {
	return p.results(ctx, func(ctx context.Context, submitted chan<- *ticket[T]) error {
		in, err := p.check(inputs)
		if err != nil {
			return err
		}
		return p.feed(ctx, 0, in.rows, in.slice, outputPerBatch, submitted)
	})
}

// Deal is [Pipeline.Run] for the inputs in [Options.Local], from row first on. Each copy
// of the pipeline reads its own: rank 0 only deals out ranges of rows, as copies have room.
func (p *Pipeline[T]) Deal(ctx context.Context, first int) iter.Seq2[*sparse.Output[T], error] {
	return p.results(ctx, func(ctx context.Context, submitted chan<- *ticket[T]) error {
		if argument.IsNil(p.worker.options.Local.Inputs) {
			return errNoLocalInputs
		}
		in, err := p.check(p.worker.options.Local.Inputs)
		if err != nil {
			return err
		}
		if first < 0 || first > in.rows {
			return fmt.Errorf("there is no row %d to deal from, among %d", first, in.rows)
		}
		unread := func(int, int) (*stage.Rows[T], error) { return nil, nil }
		return p.feed(ctx, first, in.rows-first, unread, outputPerBatch, submitted)
	})
}

// Infer returns the results of inputs as one output. Calls of a few rows each, from
// many goroutines, share batches. A call that finds the pipeline idle starts at once.
func (p *Pipeline[T]) Infer(ctx context.Context, inputs sparse.Inputs[T]) (*sparse.Output[T], error) {
	if err := cmp.Or(argument.Require("context", ctx), argument.Require("inputs", inputs)); err != nil {
		return nil, err
	}
	switch inputs.(type) {
	case *sparse.Batch[T], *sparse.DenseBatch[T]:
		if rows, _ := inputs.Dims(); rows > 0 && rows <= p.worker.plan.Batch {
			return p.inferBatch(ctx, inputs)
		}
	}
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

// inferBatch is Infer for rows that make one ticket, and so need no goroutine to feed them.
func (p *Pipeline[T]) inferBatch(ctx context.Context, batch sparse.Inputs[T]) (*sparse.Output[T], error) {
	var rows *stage.Rows[T]
	in, err := p.check(batch)
	if err == nil {
		rows, err = in.slice(0, in.rows)
	}
	if err = cmp.Or(err, context.Cause(ctx)); err != nil {
		return nil, err
	}
	t := p.newTicket(rows, 0, in.rows)
	if err := p.submit(t); err != nil {
		return nil, err
	}
	return p.await(ctx, t)
}

// Stream yields one output for each batch from a channel, in order, until the
// channel is closed. Rows are numbered on from batch to batch. Several batches
// are in flight at once, and none may be changed until its output is yielded.
// It stops as [Pipeline.Run] does.
func (p *Pipeline[T]) Stream(ctx context.Context, batches <-chan *sparse.Batch[T]) iter.Seq2[*sparse.Output[T], error] {
	return p.results(ctx, func(ctx context.Context, submitted chan<- *ticket[T]) error {
		if err := argument.Require("channel of batches", batches); err != nil {
			return err
		}
		for first := 0; ; {
			select {
			case batch, open := <-batches:
				if !open {
					return nil
				}
				in, err := p.check(batch)
				if err == nil {
					err = p.feed(ctx, first, in.rows, in.slice, oneOutput, submitted)
				}
				if err != nil {
					return err
				}
				first += in.rows
			case <-p.stopped:
				return p.err
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	})
}

// A feeder submits tickets, and puts each on a channel.
type feeder[T sparse.Float] func(ctx context.Context, submitted chan<- *ticket[T]) error

// results yields the outputs of the tickets that feed submits, and then any error.
func (p *Pipeline[T]) results(ctx context.Context, feed feeder[T]) iter.Seq2[*sparse.Output[T], error] {
	return func(yield func(*sparse.Output[T], error) bool) {
		if err := p.flow(ctx, feed, yield); err != nil {
			yield(nil, err)
		}
	}
}

// flow runs feed in a goroutine. It returns once none of its tickets is in flight.
func (p *Pipeline[T]) flow(ctx context.Context, feed feeder[T], yield func(*sparse.Output[T], error) bool) error {
	if err := argument.Require("context", ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	submitted := make(chan *ticket[T], reorderFactor*p.worker.plan.Copies()*p.worker.plan.InFlight)
	feedErr := errors.New("the inputs ended the goroutine that read them, as t.Fatal does")
	go func() {
		defer close(submitted)
		feedErr = panics.Catch(func() error { return feed(ctx, submitted) })
		if _, panicked := errors.AsType[*panics.Error](feedErr); panicked {
			p.stop(feedErr)
			<-p.stopped
		}
	}()
	defer func() {
		cancel()
		for unwanted := range submitted {
			_, _ = p.await(ctx, unwanted) // a failure stays in p.err for the next call
		}
	}()

	var whole *sparse.Output[T]
	for t := range submitted {
		out, err := p.await(ctx, t)
		if err != nil {
			return err
		}
		if whole = join(whole, out); t.continued {
			continue
		}
		if !yield(whole, nil) {
			return nil
		}
		whole = nil
	}
	return feedErr
}

func (p *Pipeline[T]) check(inputs sparse.Inputs[T]) (checkedInputs[T], error) {
	if err := argument.Require("inputs", inputs); err != nil {
		return checkedInputs[T]{}, err
	}
	return checkInputs(inputs, p.worker.layers[0].In)
}

// The rows of one feed make an output for each batch, or just one, even if there are no rows.
const outputPerBatch, oneOutput = false, true

// feed submits some rows a batch at a time. The caller numbers them from first.
func (p *Pipeline[T]) feed(ctx context.Context, first, rows int, slice func(from, end int) (*stage.Rows[T], error), joined bool, submitted chan<- *ticket[T]) error {
	if rows == 0 && joined {
		t := p.newTicket(nil, first, 0)
		close(t.done)
		submitted <- t
	}
	for from := 0; from < rows; {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		end := from + min(p.worker.plan.Batch, rows-from)
		batch, err := slice(from, end)
		if err != nil {
			return err
		}
		t := p.newTicket(batch, first+from, end-from)
		t.sent, t.continued = make(chan struct{}), joined && end < rows
		if err := p.submit(t); err != nil {
			return err
		}
		submitted <- t
		// Reading further ahead would only take memory, unless the next rows can join these.
		if end-from >= p.dispatcher.smallRows {
			select {
			case <-t.sent:
			case <-p.stopped:
				return p.err
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		from = end
	}
	return nil
}

// join appends an output to the one before it, which may be nil.
func join[T sparse.Float](whole, next *sparse.Output[T]) *sparse.Output[T] {
	if whole == nil {
		return next
	}
	whole.Rows += next.Rows
	whole.Live, whole.Values = append(whole.Live, next.Live...), append(whole.Values, next.Values...)
	whole.Best.Classes, whole.Best.Scores = append(whole.Best.Classes, next.Best.Classes...), append(whole.Best.Scores, next.Best.Scores...)
	return whole
}

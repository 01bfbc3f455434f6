package pipeline

import (
	"context"
	"fmt"
	"iter"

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
		feed := func(ctx context.Context, pieces chan<- piece[T]) error { return p.feed(ctx, inputs, 0, pieces) }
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
	feed := func(ctx context.Context, pieces chan<- piece[T]) error {
		for first := 0; ; {
			select {
			case batch, open := <-batches:
				if !open {
					return nil
				}
				rows, _ := batch.Dims()
				if err := p.feed(ctx, batch, first, pieces); err != nil {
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

// A piece is one batch of some inputs.
type piece[T sparse.Float] struct {
	*ticket[T]
	last bool
}

// flow runs feed in a goroutine, and hands the outputs of its pieces to consume
// for as long as that returns true.
func (p *Pipeline[T]) flow(ctx context.Context, feed func(context.Context, chan<- piece[T]) error, consume func(out *sparse.Output[T], last bool) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	pieces := make(chan piece[T], reorderWindows*cap(p.free))
	var feedErr error
	go func() {
		defer close(pieces)
		feedErr = feed(ctx, pieces)
	}()
	defer func() {
		cancel()
		for unwanted := range pieces {
			_, _ = p.await(unwanted.ticket) // a failure stays in p.err for the next call
		}
	}()

	for piece := range pieces {
		out, err := p.await(piece.ticket)
		if err != nil || !consume(out, piece.last) {
			return err
		}
	}
	return feedErr
}

// feed submits inputs a batch at a time, and no rows as one empty piece.
func (p *Pipeline[T]) feed(ctx context.Context, inputs sparse.Inputs[T], first int, pieces chan<- piece[T]) error {
	if err := checkWidth(inputs, p.node.layers[0].In); err != nil {
		return err
	}
	rows, _ := inputs.Dims()
	if rows == 0 {
		t := &ticket[T]{out: sparse.Output[T]{First: first, Width: p.width()}, done: make(chan struct{})}
		close(t.done)
		pieces <- piece[T]{t, true}
	}
	for from := 0; from < rows; {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		end := from + min(p.node.plan.Batch, rows-from)
		batch, err := sliceOf(inputs, from, end)
		if err != nil {
			return err
		}
		t, err := p.submit(ctx, batch, first+from)
		if err != nil {
			return err
		}
		pieces <- piece[T]{t, end == rows}
		from = end
	}
	return nil
}

func checkWidth[T sparse.Float](inputs sparse.Inputs[T], want int) error {
	if _, width := inputs.Dims(); width != want {
		return fmt.Errorf("the inputs have %d neurons, but the network takes %d", width, want)
	}
	return nil
}

// sliceOf returns some rows as a valid batch. Other inputs promise that, but
// anyone can fill in a Batch.
func sliceOf[T sparse.Float](inputs sparse.Inputs[T], first, end int) (*sparse.Batch[T], error) {
	batch, err := inputs.Slice(first, end)
	if _, handmade := inputs.(*sparse.Batch[T]); handmade && err == nil {
		if err = batch.Validate(); err != nil && first > 0 {
			err = fmt.Errorf("counting from input %d: %w", first, err)
		}
	}
	return batch, err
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

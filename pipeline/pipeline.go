package pipeline

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// A Pipeline is rank 0's handle on an open pipeline. Its methods may be called
// from several goroutines at once.
type Pipeline[T sparse.Float] struct {
	worker   *worker[T]
	recorder *recorder
	close    func() error
	// stop ends the pipeline's goroutines. Any cause but errClosed is its failure.
	stop context.CancelCauseFunc

	dispatcher *dispatcher[T]

	// stopped is closed once no goroutine is left to touch a batch, and err says why.
	stopped chan struct{}
	err     error
}

// Open starts a pipeline from rank 0 of a group whose other ranks call [Serve].
// It returns when all have loaded their layers. The pipeline fails if ctx ends
// before it is closed.
//
// The device must hold no layers, and the caller closes it after the pipeline.
// A group carries one pipeline at a time: use [collectives.Group.Sub] for more.
func Open[T sparse.Float](ctx context.Context, group *collectives.Group, device stage.Device[T], network sparse.Network, options Options[T]) (_ *Pipeline[T], err error) {
	if err := checkGroup(group); err != nil {
		return nil, err
	}
	defer func() { failOn(group, err) }()
	if group.Rank() != 0 {
		return nil, fmt.Errorf("only rank 0 opens a pipeline, and rank %d must serve it", group.Rank())
	}
	w, err := setUp(ctx, group, device, network, options)
	if err != nil {
		return nil, err
	}
	p := &Pipeline[T]{
		worker: w, recorder: newRecorder(w.report(), w.options.Trace, w.clocks, w.now()),
		dispatcher: newDispatcher[T](&w.plan, w.layers[0].In, device.Info().TileRows), stopped: make(chan struct{}),
	}
	p.start(ctx)
	p.close = sync.OnceValue(func() error {
		err := p.drainAndEnd(ctx)
		failOn(group, err)
		p.stop(errClosed)
		<-p.stopped
		return errors.Join(err, p.recorder.close())
	})
	return p, nil
}

// start starts rank 0's own stage, and the goroutines that exchange packets with the others.
func (p *Pipeline[T]) start(ctx context.Context) {
	w := p.worker
	ctx, p.stop = context.WithCancelCause(ctx)
	tasks, ctx := errgroup.WithContext(ctx)
	for copyIndex, feed := range p.dispatcher.feeds {
		switch head := copyIndex * w.plan.Stages; {
		case head > 0:
			tasks.Go(panics.Guard(func() error { return each(ctx, feed, w.forward(ctx, head)) }))
		case w.plan.Stages > 1:
			w.startLocalStage(ctx, tasks, feed, w.forward(ctx, 1))
		default:
			w.startLocalStage(ctx, tasks, feed, p.finish)
		}
	}
	if w.group.Size() > 1 {
		tasks.Go(panics.Guard(func() error { return w.receiveAll(ctx, p.finish) }))
	}
	go func() {
		if p.err = tasks.Wait(); !errors.Is(p.err, errClosed) {
			w.group.Fail(p.err)
		}
		close(p.stopped)
	}()
}

// newTicket returns a ticket for some rows, of which the caller numbers the first as first.
func (p *Pipeline[T]) newTicket(inputs *stage.Rows[T], first, rows int) *ticket[T] {
	return &ticket[T]{inputs: inputs, out: sparse.Output[T]{First: first, Rows: rows, Width: p.width()}, done: make(chan struct{})}
}

// submit queues a ticket for the first copy that has room.
func (p *Pipeline[T]) submit(t *ticket[T]) error {
	if p.dispatcher.add(t) {
		return nil
	}
	<-p.stopped
	return p.err
}

// finish takes a packet that has left a last stage, and gives each ticket in it its rows.
func (p *Pipeline[T]) finish(done *packet[T]) error {
	p.recorder.record(done.events)
	tickets := p.dispatcher.oldest(done.copyIndex, done.batches)
	for _, t := range tickets {
		t.err = t.overflow(done.rows.Overflowed)
		done.takeOutput(t.firstID, &t.out)
		close(t.done)
	}
	if len(tickets) > done.batches {
		// Callers that call again at once are then in time for the next batch.
		runtime.Gosched()
	}
	p.dispatcher.release(done.copyIndex, done.batches)
	return nil
}

// await returns a ticket's output. If ctx ends first, a ticket that still waits is
// withdrawn, and one in flight finishes. Whatever it returns, the inputs are no longer read.
func (p *Pipeline[T]) await(ctx context.Context, t *ticket[T]) (*sparse.Output[T], error) {
	for cancelled := ctx.Done(); ; cancelled = nil {
		select {
		case <-t.done:
			return t.result()
		case <-cancelled:
			if p.dispatcher.withdraw(t) {
				return nil, context.Cause(ctx)
			}
		case <-p.stopped:
			p.dispatcher.withdraw(t) // or another call could still gather its inputs
			select {
			case <-t.done:
				return t.result()
			default:
				return nil, p.err
			}
		}
	}
}

// Close lets the batches in flight finish, and ends [Serve] on the other ranks.
// It returns the pipeline's failure, if it had one.
func (p *Pipeline[T]) Close() error {
	if p == nil {
		return nil
	}
	return p.close()
}

// drainAndEnd waits until nothing is in flight, and tells the other ranks so.
func (p *Pipeline[T]) drainAndEnd(ctx context.Context) error {
	p.dispatcher.close()
	select {
	case <-p.dispatcher.drained:
	case <-p.stopped:
		return p.err
	}
	for rank := 1; rank < p.worker.group.Size(); rank++ {
		if err := p.worker.sendEnd(ctx, rank); err != nil {
			return err
		}
	}
	return p.worker.links.Close(ctx)
}

func (p *Pipeline[T]) width() int { return p.worker.layers[len(p.worker.layers)-1].Out }

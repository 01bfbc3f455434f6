package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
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

	// free is a semaphore for all copies of the pipeline. Each entry is the number of
	// a copy, and the right to send it one batch.
	free chan int
	// feeds holds the batches on their way to each copy's first stage.
	feeds []chan *packet[T]

	// mu guards the fields below, and keeps each feed in order of row ID.
	mu              sync.Mutex
	nextID, batches int
	inFlight        [][]*ticket[T] // by copy, oldest first

	// stopped is closed once no goroutine is left to touch a batch, and err says why.
	stopped chan struct{}
	err     error
}

// A ticket is a batch in flight.
type ticket[T sparse.Float] struct {
	firstID int
	out     sparse.Output[T] // complete when done is closed
	done    chan struct{}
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
	reading, offsets, err := w.ready(ctx)
	if err != nil {
		return nil, err
	}

	copies := w.plan.Copies()
	p := &Pipeline[T]{
		worker: w, recorder: newRecorder(w.report(reading), w.options.Trace, offsets, w.now()),
		free: make(chan int, copies*w.plan.Window), inFlight: make([][]*ticket[T], copies), stopped: make(chan struct{}),
	}
	for i := range cap(p.free) {
		p.free <- i % copies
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
	for head := 0; head < len(w.plan.Spans); head += w.plan.Stages {
		feed := make(chan *packet[T], w.plan.Window)
		p.feeds = append(p.feeds, feed)
		switch {
		case head > 0:
			tasks.Go(panics.Guard(func() error { return each(ctx, feed, w.forward(ctx, head)) }))
		case w.plan.Stages > 1:
			w.startStage(ctx, tasks, feed, w.forward(ctx, 1))
		default:
			w.startStage(ctx, tasks, feed, p.finish)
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

// submit sends a batch into the first copy that has room. first is the number
// that its first row has for the caller.
func (p *Pipeline[T]) submit(ctx context.Context, batch *sparse.Batch[T], first int) (*ticket[T], error) {
	var copyIndex int
	select {
	case copyIndex = <-p.free:
	case <-p.stopped:
		return nil, p.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	rows, _ := batch.Dims()
	t := &ticket[T]{firstID: p.nextID, out: sparse.Output[T]{First: first, Rows: rows, Width: p.width()}, done: make(chan struct{})}
	p.inFlight[copyIndex] = append(p.inFlight[copyIndex], t)
	ranges := []rowRange{{ID: int64(p.nextID), First: int64(first), Rows: int64(rows)}}
	p.feeds[copyIndex] <- &packet[T]{batch: p.batches, batches: 1, ranges: ranges, rows: numbered(batch, p.nextID)}
	p.nextID, p.batches = p.nextID+rows, p.batches+1
	return t, nil
}

// finish takes a packet that has left a last stage, and gives each batch in it its rows.
func (p *Pipeline[T]) finish(done *packet[T]) error {
	p.recorder.record(done.events)
	copyIndex := int(done.events[len(done.events)-1].From) / p.worker.plan.Stages

	ids, values := done.rows.IDs, done.rows.Values
	for _, t := range p.takeTickets(copyIndex, done.batches) {
		live, _ := slices.BinarySearch(ids, t.firstID+t.out.Rows)
		t.out.Live, ids = ids[:live:live], ids[live:]
		for i := range t.out.Live {
			t.out.Live[i] += t.out.First - t.firstID
		}
		if n := live * t.out.Width; len(values) > 0 {
			t.out.Values, values = values[:n:n], values[n:]
		}
		p.free <- copyIndex
		close(t.done)
	}
	return nil
}

// takeTickets removes and returns the oldest n batches that a copy has in flight.
func (p *Pipeline[T]) takeTickets(copyIndex, n int) []*ticket[T] {
	p.mu.Lock()
	defer p.mu.Unlock()
	tickets := p.inFlight[copyIndex]
	p.inFlight[copyIndex] = slices.Clone(tickets[n:])
	return tickets[:n]
}

// await returns a batch's output. Whatever it returns, the batch is no longer read.
func (p *Pipeline[T]) await(t *ticket[T]) (*sparse.Output[T], error) {
	select {
	case <-t.done:
		return &t.out, nil
	case <-p.stopped:
	}
	select {
	case <-t.done:
		return &t.out, nil
	default:
		return nil, p.err
	}
}

// Close lets the batches in flight finish, and ends [Serve] on the other ranks.
// It returns the pipeline's failure, if it had one.
func (p *Pipeline[T]) Close() error {
	if p.checkOpened() != nil {
		return nil
	}
	return p.close()
}

// checkOpened refuses a nil or zero pipeline.
func (p *Pipeline[T]) checkOpened() error {
	if p == nil || p.worker == nil {
		return errors.New("the pipeline was never opened")
	}
	return nil
}

// drainAndEnd waits until nothing is in flight, and tells the other ranks so.
func (p *Pipeline[T]) drainAndEnd(ctx context.Context) error {
	for range cap(p.free) {
		select {
		case <-p.free:
		case <-p.stopped:
			return p.err
		}
	}
	for rank := 1; rank < p.worker.group.Size(); rank++ {
		if err := p.worker.sendEnd(ctx, rank); err != nil {
			return err
		}
	}
	return collectives.Barrier(ctx, p.worker.key("closed"))
}

func (p *Pipeline[T]) width() int { return p.worker.layers[len(p.worker.layers)-1].Out }

// numbered gives the rows of a batch the IDs from first on.
func numbered[T sparse.Float](batch *sparse.Batch[T], first int) stage.Rows[T] {
	rows, width := batch.Dims()
	ids := make([]int, rows)
	for i := range ids {
		ids[i] = first + i
	}
	return stage.Rows[T]{Width: width, IDs: ids, Sparse: batch}
}

package pipeline

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// errClosed ends a pipeline's goroutines when nothing has gone wrong.
var errClosed = errors.New("the pipeline is closed")

// Serve runs a stage for the pipeline that rank 0 opens on the group, and
// returns when it is closed. The device must hold no layers, and the caller
// closes it afterwards.
func Serve[T sparse.Float](ctx context.Context, group *collectives.Group, device stage.Device[T], network sparse.Network, options Options[T]) (err error) {
	if err := checkGroup(group); err != nil {
		return err
	}
	defer func() { failOn(group, err) }()
	if group.Rank() == 0 {
		return errors.New("rank 0 opens a pipeline, and only the other ranks serve it")
	}
	w, err := setUp(ctx, group, device, network, options)
	if err != nil {
		return err
	}
	tasks, running := errgroup.WithContext(ctx)
	in := make(chan *packet[T], w.plan.QueuedBatches)
	w.startLocalStage(running, tasks, in, w.forward(running, w.plan.Next(group.Rank())))
	tasks.Go(panics.Guard(func() error {
		return w.receiveAll(running, func(p *packet[T]) error {
			if err := w.checkDealt(p); err != nil {
				return err
			}
			return put(running, in, p)
		})
	}))
	if err := tasks.Wait(); !errors.Is(err, errClosed) {
		return err
	}
	return w.links.Close(ctx)
}

// receiveAll hands on the packets that come to this rank.
func (e *endpoint[T]) receiveAll(ctx context.Context, deliver func(*packet[T]) error) error {
	for {
		p, err := e.receive(ctx)
		if err == nil {
			err = deliver(p)
		}
		if err != nil {
			return err
		}
	}
}

func checkGroup(group *collectives.Group) error {
	if group == nil || group.Size() < 1 {
		return errors.New("the group must come from collectives.Open or collectives.Run")
	}
	return nil
}

func failOn(group *collectives.Group, err error) {
	if err != nil {
		group.Fail(err)
	}
}

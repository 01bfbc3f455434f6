package pipeline

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/pipeline/internal/fold"
)

// startStage starts goroutines that compute the packets from in, and hand the
// results to deliver in the same order while later ones are computed. They run
// until ctx ends.
func (n *node[T]) startStage(ctx context.Context, tasks *errgroup.Group, in <-chan *packet[T], deliver func(*packet[T]) error) {
	info := n.device.Info()
	running := make(chan struct{}, info.Depth)
	// The window bounds the packets in flight, so this never fills.
	results := make(chan chan *packet[T], n.plan.Window)

	tasks.Go(panics.Guard(func() error {
		for {
			// Taking the device first lets packets queue up while it is busy.
			if err := put(ctx, running, struct{}{}); err != nil {
				return err
			}
			first, err := take(ctx, in)
			if err != nil {
				return err
			}
			packets, result := n.withQueued(first, in, info.TileRows), make(chan *packet[T], 1)
			results <- result
			tasks.Go(panics.Guard(func() error {
				p, err := n.compute(ctx, packets)
				if err == nil {
					result <- p
					<-running
				}
				return err
			}))
		}
	}))
	tasks.Go(panics.Guard(func() error {
		return each(ctx, results, func(result chan *packet[T]) error {
			p, err := take(ctx, result)
			if err != nil {
				return err
			}
			return deliver(p)
		})
	}))
}

// withQueued adds to a thin packet those that are already waiting, so that tiles
// stay full. It leaves half of the window, which keeps the other stages fed.
func (n *node[T]) withQueued(first *packet[T], in <-chan *packet[T], tileRows int) []*packet[T] {
	packets, rows, batches := []*packet[T]{first}, len(first.rows.IDs), first.batches
	for len(in) > 0 && rows < min(n.plan.Batch, fullTiles*tileRows)/2 && batches < n.plan.Window/2 {
		p := <-in
		packets, rows, batches = append(packets, p), rows+len(p.rows.IDs), batches+p.batches
	}
	return packets
}

// compute runs packets through this rank's layers, and makes one packet of them.
func (n *node[T]) compute(ctx context.Context, packets []*packet[T]) (_ *packet[T], err error) {
	rank := int64(n.group.Rank())
	layers := n.plan.spanOf(n.group.Rank())

	out := &packet[T]{batch: packets[0].batch}
	job := stage.Job[T]{
		First: layers.First, End: layers.End, DropFrom: n.dropFrom, Out: &out.rows,
		IDsOnly: n.options.CategoriesOnly && layers.End == len(n.layers),
	}
	if !job.IDsOnly {
		out.rows.Values = n.spare.Get()
	}
	s := stamp{Rank: rank, From: rank, Batch: int64(out.batch), Start: n.now()}
	for _, p := range packets {
		job.In, out.stamps = append(job.In, p.rows), append(out.stamps, p.stamps...)
		out.batches += p.batches
		s.Rows += int64(len(p.rows.IDs))
	}
	if s.Kernel, err = n.runJob(ctx, job); err != nil {
		return nil, err
	}
	s.Batches, s.End = int64(out.batches), n.now()
	out.stamps = append(out.stamps, s)
	for _, p := range packets {
		n.spare.Put(p.rows.Values)
	}
	return out, nil
}

func (n *node[T]) runJob(ctx context.Context, job stage.Job[T]) (time.Duration, error) {
	if !n.fold {
		return n.device.Run(ctx, job)
	}
	checks := slices.DeleteFunc(slices.Clone(n.plan.Checks), func(layer int) bool { return layer <= job.First || layer >= job.End })
	return fold.Run(ctx, n.device, job, checks, n.classes[job.End], n.spare)
}

// forward returns a function that sends a packet to a rank, and reuses its memory.
func (n *node[T]) forward(ctx context.Context, to int) func(*packet[T]) error {
	return func(p *packet[T]) error {
		defer n.spare.Put(p.rows.Values)
		return n.send(ctx, to, p)
	}
}

package pipeline

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/internal/kernel/topk"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/pipeline/internal/plan"
)

// startStage starts goroutines that compute the packets from in, and hand the
// results to deliver in the same order while later ones are computed. They run
// until ctx ends.
func (w *worker[T]) startStage(ctx context.Context, tasks *errgroup.Group, in <-chan *packet[T], deliver func(*packet[T]) error) {
	info := w.device.Info()
	running := make(chan struct{}, info.Depth)
	results := make(chan chan *packet[T], w.plan.QueuedBatches)

	tasks.Go(panics.Guard(func() error {
		var next *packet[T]
		for {
			// Wait for room on the device before taking a packet, so that those
			// which arrive meanwhile can join the same job.
			if err := put(ctx, running, struct{}{}); err != nil {
				return err
			}
			var err error
			if next == nil {
				if next, err = take(ctx, in); err != nil {
					return err
				}
			}
			slot, err := w.links.TakeSlot(ctx)
			if err != nil {
				return err
			}
			var packets []*packet[T]
			packets, next = w.withQueued(next, in, info.TileRows)
			result := make(chan *packet[T], 1)
			if err := put(ctx, results, result); err != nil {
				return err
			}
			tasks.Go(panics.Guard(func() error {
				p, err := w.compute(ctx, packets, slot)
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

// withQueued returns the packets for one job. If first has few rows left, it adds
// packets that are already waiting, so that tiles stay full. It stops at half of the
// batches in flight, or the other stages would have nothing to do.
// A job never has more rows than a batch, nor both sparse and dense ones: a packet that would
// make it so is returned as next.
func (w *worker[T]) withQueued(first *packet[T], in <-chan *packet[T], tileRows int) (packets []*packet[T], next *packet[T]) {
	packets, rows, batches := []*packet[T]{first}, len(first.rows.IDs), first.batches
	for len(in) > 0 && rows < min(w.plan.Batch, plan.EfficientJobTiles*tileRows)/2 && batches < w.plan.InFlight/2 {
		p := <-in
		if rows+len(p.rows.IDs) > w.plan.Batch || (p.rows.Sparse == nil) != (first.rows.Sparse == nil) {
			return packets, p
		}
		packets, rows, batches = append(packets, p), rows+len(p.rows.IDs), batches+p.batches
	}
	return packets, nil
}

// compute runs packets through this rank's layers, and makes one packet of them.
// If slot is not zero, the results' values are left there for the next GPU, and the packet has only their IDs.
func (w *worker[T]) compute(ctx context.Context, packets []*packet[T], slot stage.Slot) (_ *packet[T], err error) {
	rank := int64(w.group.Rank())
	layers := w.plan.SpanOf(w.group.Rank())

	out := &packet[T]{batch: packets[0].batch, copyIndex: packets[0].copyIndex, slot: slot}
	job := stage.Job[T]{
		First: layers.First, End: layers.End, DropFrom: w.dropFrom, Out: &out.rows,
		IDsOnly: !w.options.computesValues() && layers.End == len(w.layers),
	}
	if w.deviceFindsBest(layers) {
		job.IDsOnly, job.Top = true, w.options.Top
	}
	if !job.IDsOnly && slot == 0 {
		out.rows.Values = w.spare.Get()
	}
	s := event{Rank: rank, From: rank, Batch: int64(out.batch), Start: w.now()}
	var slots []stage.Slot
	for _, p := range packets {
		if p.slot != 0 {
			slots = append(slots, p.slot)
		}
		job.In, out.events = append(job.In, p.rows), append(out.events, p.events...)
		out.batches, out.ranges = out.batches+p.batches, append(out.ranges, p.ranges...)
		s.Rows += int64(len(p.rows.IDs))
	}
	if w.fold {
		s.Kernel, err = w.runFolded(ctx, job)
	} else {
		s.Kernel, err = w.links.Run(ctx, job, slots, slot)
	}
	if err != nil {
		return nil, err
	}
	if layers.End == len(w.layers) && !job.IDsOnly {
		out.rows.FindOverflowed()
		out.rows.Best = topk.Find(out.rows.Values, out.rows.Width, w.options.Top)
		if w.options.CategoriesOnly {
			w.spare.Put(out.rows.Values)
			out.rows.Values = nil
		}
	}
	s.Batches, s.End = int64(out.batches), w.now()
	out.events = append(out.events, s)
	for _, p := range packets {
		w.recycle(p)
	}
	return out, nil
}

// deviceFindsBest reports whether a stage needs only the best classes of its results, and its
// device can find them. Folded results must first be unfolded on the host.
func (w *worker[T]) deviceFindsBest(layers plan.Span) bool {
	last := len(w.layers)
	return layers.End == last && w.options.CategoriesOnly && !w.fold && w.self.FindsBest(w.options.Top, w.layers[last-1].Out)
}

// forward returns a function that sends a packet to a rank, and reuses its memory.
func (w *worker[T]) forward(ctx context.Context, to int) func(*packet[T]) error {
	return func(p *packet[T]) error {
		defer w.recycle(p)
		return w.send(ctx, to, p)
	}
}

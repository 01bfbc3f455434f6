package pipeline

import (
	"context"
	"slices"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/ranks"
)

// A handover is how a stage's results go to the next stage. Its fields are those of [ranks.Links].
type handover struct {
	Sending bool
	WhyNot  string
}

func (h handover) String() string {
	if h.Sending {
		return "device"
	}
	return "host"
}

// openLinks lets each stage hand its results straight to the next stage's device, where that
// can be done, and tells rank 0 the outcome. A packet then carries no values, but a slot's number.
func (w *worker[T]) openLinks(ctx context.Context) (err error) {
	rank := w.group.Rank()
	traffic := ranks.Traffic{Receives: w.plan.SpanOf(rank).First > 0, Sends: w.plan.SpanOf(rank+1).First > 0}
	if traffic.Sends {
		traffic.Rows, traffic.Width = w.plan.Batch, w.layers[w.plan.SpanOf(rank).End].In
	}
	if w.fold {
		traffic.NeedsHost = "folding compares rows on the host"
	}
	if w.links, err = ranks.OpenLinks(ctx, w.group, w.device, traffic); err != nil {
		return err
	}
	w.handovers, err = collectives.GatherValues(ctx, w.key("handover"), 0, handover{w.links.Sending, w.links.WhyNot})
	// The first reason stands for all, since they mostly share a cause.
	if rank := slices.IndexFunc(w.handovers, func(h handover) bool { return h.WhyNot != "" }); rank >= 0 {
		w.warn("rank %d hands over to rank %d through the host: %s", rank, rank+1, w.handovers[rank].WhyNot)
	}
	return err
}

package pipeline

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/argument"
	"github.com/millrace-hpc/millrace/internal/memory/spare"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/ranks"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/pipeline/internal/plan"
	"github.com/millrace-hpc/millrace/sparse"
)

// A worker is one rank's part of a pipeline.
type worker[T sparse.Float] struct {
	loader[T]
	endpoint[T]
	options Options[T]

	layers []summary
	// dropFrom is the first layer after which a row of zeros stays zero.
	dropFrom int
	plan     plan.Plan
	links    *ranks.Links[T]
	timing   timingRole
	// needsHost, if not empty, is why this rank can't hand over straight to the next one's device.
	needsHost string
	choices   []stage.Choice

	// Only rank 0 has these. All but the last have an entry for each rank.
	ranks    []plan.Rank
	timings  []timingRole
	outcomes []outcome
	clocks   []time.Duration // what to add to the rank's time to get rank 0's, if tracing
	warnings []string
}

// setUp does, with all the other ranks, everything that comes before the first batch.
func setUp[T sparse.Float](ctx context.Context, group *collectives.Group, device stage.Device[T], network sparse.Network, options Options[T]) (*worker[T], error) {
	if err := cmp.Or(argument.Require("context", ctx), argument.Require("device", device), argument.Require("network", network)); err != nil {
		return nil, err
	}
	if argument.IsNil(options.Trace) {
		options.Trace = nil
	}
	options.Local = cmp.Or(options.Local, new(Local[T]))
	w := &worker[T]{
		loader:   loader[T]{network: network, device: device, fold: options.Fold, planOptions: options.forPlan(), folded: map[int]foldState{}},
		endpoint: endpoint[T]{group: group, epoch: time.Now(), spare: make(spare.List[T], spareBuffers)},
		options:  options,
	}
	for _, step := range []func(context.Context) error{
		w.agree,     // on the options
		w.survey,    // the devices, and the budgets of memory
		w.loadShare, // an equal share of the layers for each rank, to learn their sizes
		w.calibrate, // the devices and the handovers
		w.makePlan,  // from a sample of the inputs
		w.loadStage, // the layers that the plan gives this rank
		w.pinInputs,
		w.openLinks,
		w.prepareDevice,
		w.ready,
	} {
		// A panic in the user's network or sample must reach the other ranks too.
		if err := panics.Catch(func() error { return step(ctx) }); err != nil {
			return nil, err
		}
	}
	return w, nil
}

// share returns the layers that a rank loads before there is a plan: an equal number each.
func (w *worker[T]) share(rank int) plan.Span {
	layers := w.network.Len()
	shares := min(w.group.Size(), layers)
	return plan.Span{First: min(rank, shares) * layers / shares, End: min(rank+1, shares) * layers / shares}
}

// neighbours reports whether this rank's share has layers before it, which rank-1
// holds, and layers after it, which rank+1 holds.
func (w *worker[T]) neighbours() (before, after bool) {
	mine := w.share(w.group.Rank())
	return !mine.Empty() && mine.First > 0, mine.End < w.network.Len()
}

// loadShare reads this rank's share, and keeps as much of it as there is room for. Every
// rank then gets the summaries of all layers, or an error if the layers can't fit in memory.
func (w *worker[T]) loadShare(ctx context.Context) error {
	rank := w.group.Rank()
	share := w.share(rank)
	before, after := w.neighbours()
	if before {
		if err := w.receiveFoldState(ctx, share.First, rank-1); err != nil {
			return err
		}
	}
	mine, err := w.explore(ctx, share)
	if err != nil {
		return err
	}
	if after {
		if err := w.sendFoldState(ctx, share.End, rank+1); err != nil {
			return err
		}
	}

	w.layers, err = ranks.Decide(ctx, w.key("layers"), mine, func(all [][]summary) ([]summary, error) {
		layers := slices.Concat(all...)
		if err := markBlocks(layers); err != nil {
			return nil, err
		}
		return layers, plan.Check(sizes(layers), w.ranks, w.planOptions)
	})
	for i, l := range w.layers {
		if !l.KeepsZero {
			w.dropFrom = i
		}
	}
	return err
}

// sampled returns the layers through which a rank runs the sample. They are its share, except
// that a whole residual block goes to the rank that has its first layer. So a rank may have none.
//
// With one stage, every rank will hold all the layers, and the sample stays on rank 0.
// The other ranks run an empty sample meanwhile, which makes them load their layers.
func (w *worker[T]) sampled(rank int) plan.Span {
	if w.options.Stages == 1 {
		return plan.Span{End: len(w.layers)}
	}
	share := w.share(rank)
	return plan.Span{First: nextCut(w.layers, share.First), End: nextCut(w.layers, share.End)}
}

// makePlan passes the sample along the shares, and has rank 0 plan from what it shows.
func (w *worker[T]) makePlan(ctx context.Context) error {
	type facts struct {
		Counts     []plan.LiveCount
		MaxJobRows int
	}
	drawn, counts, err := w.runSample(ctx)
	if err != nil {
		return err
	}
	mine := facts{Counts: counts}
	if !w.held.Empty() {
		mine.MaxJobRows = w.device.BatchRows(w.held.First, w.held.End)
	}
	w.plan, err = ranks.Decide(ctx, w.key("plan"), mine, func(all []facts) (plan.Plan, error) {
		var counts []plan.LiveCount
		for rank, theirs := range all {
			// With more ranks than layers, some had no layers to ask their device about.
			// They may still get a stage in a further copy, so they take rank 0's answer.
			w.ranks[rank].MaxJobRows, counts = cmp.Or(theirs.MaxJobRows, all[0].MaxJobRows), append(counts, theirs.Counts...)
		}
		return plan.Make(sizes(w.layers), w.ranks, drawn, counts, w.planOptions)
	})
	if err != nil {
		return err
	}
	rank := w.group.Rank()
	if rank < len(w.plan.Threads) {
		w.setThreads(w.plan.Threads[rank])
	}
	if rank == 0 {
		w.warnOfSavings(drawn.Inputs)
	}
	return nil
}

// warnOfSavings says what the plan has lowered to save memory. The first rank with fewer threads stands for all.
func (w *worker[T]) warnOfSavings(inputs int) {
	if w.plan.Batch < w.options.Batch && (inputs == 0 || inputs > w.plan.Batch) {
		w.warn("batches of %d rows would take too much memory, so they are lowered to %d", w.options.Batch, w.plan.Batch)
	}
	for rank, threads := range w.plan.Threads {
		if had := w.ranks[rank].Footprint.Threads; threads < had {
			w.warn("rank %d has memory for only %d of its %d threads", rank, threads, had)
			return
		}
	}
}

// runSample takes the sample from the rank before, or on rank 0 draws it, runs it
// through this rank's layers, and sends what is left to the next rank.
func (w *worker[T]) runSample(ctx context.Context) (drawn plan.Sample, counts []plan.LiveCount, err error) {
	rank := w.group.Rank()
	before, after := w.neighbours()
	if w.options.Stages == 1 {
		before, after = false, false
	}
	p := &packet[T]{rows: stage.Rows[T]{Width: w.layers[0].In}}
	switch {
	case rank == 0:
		if p.rows, drawn, err = w.draw(); err == nil {
			err = plan.CheckSample(sizes(w.layers), w.ranks, drawn, w.planOptions)
		}
	case before:
		p, err = w.receive(ctx)
	}
	if err != nil {
		return drawn, nil, err
	}
	if p.rows, counts, err = w.countLive(ctx, p.rows); err == nil && after {
		err = w.send(ctx, rank+1, p)
	}
	if rank != 0 && !before {
		counts = nil // it has not seen the sample
	}
	return drawn, counts, err
}

// loadStage swaps this rank's share for the layers that the plan gives it.
func (w *worker[T]) loadStage(ctx context.Context) error {
	if err := w.passFoldStates(ctx); err != nil {
		return err
	}
	if err := w.hold(ctx, w.plan.SpanOf(w.group.Rank()), w.layers); err != nil {
		return err
	}
	if rank := w.group.Rank(); rank < len(w.plan.BySource) {
		w.limitBySource(w.plan.BySource[rank])
	}
	// Rows pass between stages folded, so only the last layer's classes are still needed.
	last := len(w.layers)
	w.folded = map[int]foldState{last: w.folded[last]}
	return nil
}

// openLinks lets each stage hand its results straight to the next stage's device, where that
// can be done. A packet then carries no values, but a slot's number.
func (w *worker[T]) openLinks(ctx context.Context) (err error) {
	rank := w.group.Rank()
	traffic := ranks.Traffic{Receives: w.plan.SpanOf(rank).First > 0, Sends: w.plan.SpanOf(rank+1).First > 0, NeedsHost: w.needsHost}
	if traffic.Sends {
		traffic.Rows, traffic.Width = w.plan.Batch, w.layers[w.plan.SpanOf(rank).End].In
	}
	w.links, err = ranks.OpenLinks(ctx, w.group, w.device, traffic)
	return err
}

// prepareDevice tells the device what jobs will come, so that the first is as fast as the rest.
func (w *worker[T]) prepareDevice(context.Context) (err error) {
	layers := w.plan.SpanOf(w.group.Rank())
	preparer, ok := w.device.(stage.Preparer)
	if !ok || layers.Empty() {
		return nil
	}
	w.choices, err = preparer.Prepare(stage.Outlook{First: layers.First, End: layers.End, DropFrom: w.dropFrom, Rows: w.plan.JobRows})
	return err
}

// An outcome is what a rank tells rank 0 once it is set up, for the report.
type outcome struct {
	// Device is its name now, which gives the threads that the plan has left it.
	Device  string
	Reading time.Duration
	Choices []stage.Choice
	// Handover is as in [Stage], and WhyHost is the WhyNot of [ranks.Links].
	Handover, WhyHost string
}

// ready waits until every rank is set up.
func (w *worker[T]) ready(ctx context.Context) error {
	mine := outcome{Device: w.device.Info().Name, Reading: w.reading, Choices: w.choices, Handover: "host", WhyHost: w.links.WhyNot}
	if w.links.Sending {
		mine.Handover = "device"
	}
	tracing, err := ranks.Decide(ctx, w.key("ready"), mine, func(all []outcome) (bool, error) {
		w.outcomes = all
		return w.options.Trace != nil, nil
	})
	// The first reason stands for all, since they mostly share a cause.
	if rank := slices.IndexFunc(w.outcomes, func(o outcome) bool { return o.WhyHost != "" }); rank >= 0 {
		w.warn("rank %d hands over to rank %d through the host: %s", rank, rank+1, w.outcomes[rank].WhyHost)
	}
	if tracing {
		w.clocks, err = w.clockOffsets(ctx)
	}
	return err
}

package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/argument"
	"github.com/millrace-hpc/millrace/internal/exchange"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/spare"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/internal/topology"
	"github.com/millrace-hpc/millrace/pipeline/internal/plan"
	"github.com/millrace-hpc/millrace/sparse"
)

// A worker is one rank's part of a pipeline.
type worker[T sparse.Float] struct {
	loader[T]
	endpoint[T]
	options Options[T]

	ranks  []plan.Rank
	layers []summary
	// held is the layers that are on the device.
	held plan.Span
	// dropFrom is the first layer after which a row of zeros stays zero.
	dropFrom int
	plan     plan.Plan
	tracing  bool
}

// setUp does, with all the other ranks, everything that comes before the first batch.
func setUp[T sparse.Float](ctx context.Context, group *collectives.Group, device stage.Device[T], network sparse.Network, options Options[T]) (*worker[T], error) {
	if err := cmp.Or(argument.Require("context", ctx), argument.Require("device", device), argument.Require("network", network)); err != nil {
		return nil, err
	}
	if argument.IsNil(options.Trace) {
		options.Trace = nil
	}
	w := &worker[T]{
		loader:   loader[T]{network: network, device: device, fold: options.Fold, entries: map[int]entry{}},
		endpoint: endpoint[T]{group: group, epoch: time.Now(), spare: make(spare.List[T], spareBuffers)},
		options:  options,
	}
	for _, step := range []func(context.Context) error{w.agree, w.loadShare, w.completeBlocks, w.makePlan, w.loadStage} {
		// A panic in the user's network or sample must reach the other ranks too.
		if err := panics.Catch(func() error { return step(ctx) }); err != nil {
			return nil, err
		}
	}
	return w, nil
}

func (w *worker[T]) agree(ctx context.Context) error {
	err := exchange.Agree(ctx, collectives.AllGatherValues, w.key("settings"), []exchange.Setting{
		{Name: "precision", Value: fmt.Sprint(8 * raw.Size[T]())},
		{Name: "the number of layers", Value: fmt.Sprint(w.network.Len())},
		{Name: "the number of stages", Value: fmt.Sprint(w.options.Stages)},
		{Name: "the batch size", Value: fmt.Sprint(w.options.Batch)},
		{Name: "folding", Value: fmt.Sprint(w.options.Fold)},
		{Name: "whether activations are wanted", Value: fmt.Sprint(!w.options.CategoriesOnly)},
	})
	if err == nil && w.network.Len() < 1 {
		return errors.New("the network has no layers")
	}
	if err != nil {
		return err
	}
	return w.options.validate(w.group.Size())
}

// share returns the layers that a rank loads before there is a plan: an equal number each.
func (w *worker[T]) share(rank int) plan.Span {
	layers := w.network.Len()
	ranks := min(w.group.Size(), layers)
	return plan.Span{First: min(rank, ranks) * layers / ranks, End: min(rank+1, ranks) * layers / ranks}
}

// neighbours reports whether this rank's share has layers before it, which rank-1
// holds, and layers after it, which rank+1 holds.
func (w *worker[T]) neighbours() (before, after bool) {
	mine := w.share(w.group.Rank())
	return !mine.Empty() && mine.First > 0, mine.End < w.network.Len()
}

// loadShare times the device, loads this rank's share, and gathers a
// description of every rank and every layer.
func (w *worker[T]) loadShare(ctx context.Context) (err error) {
	var mine struct {
		Rank   plan.Rank
		Layers []summary
	}
	mine.Rank.Info = w.device.Info()
	mine.Rank.Host = topology.ThisHost()
	if mine.Rank.Rates, err = calibrate(ctx, w.device); err != nil {
		return err
	}

	rank := w.group.Rank()
	share := w.share(rank)
	before, after := w.neighbours()
	if before {
		if err := w.receiveClasses(ctx, share.First, rank-1); err != nil {
			return err
		}
	}
	if mine.Layers, err = w.load(ctx, share); err != nil {
		return err
	}
	if after {
		if err := w.sendClasses(ctx, share.End, rank+1); err != nil {
			return err
		}
	}
	if !share.Empty() {
		mine.Rank.BatchRows = w.device.BatchRows(share.First, share.End)
	}

	all, err := collectives.AllGatherValues(ctx, w.key("layers"), mine)
	for _, theirs := range all {
		// With more ranks than layers, some had no layers to ask their device about.
		// They may still get a stage in a further copy, so they take rank 0's answer.
		if len(theirs.Layers) == 0 {
			theirs.Rank.BatchRows = w.ranks[0].BatchRows
		}
		w.ranks, w.layers = append(w.ranks, theirs.Rank), append(w.layers, theirs.Layers...)
	}
	for i, l := range w.layers {
		if !l.KeepsZero {
			w.dropFrom = i
		}
	}
	if err != nil {
		return err
	}
	w.held = share
	return link(w.layers)
}

// completeBlocks gives each residual block to the rank that has its first layer, so that
// the sample can be run. That may leave a rank with no layers.
func (w *worker[T]) completeBlocks(ctx context.Context) error {
	return w.hold(ctx, plan.Span{First: nextCut(w.layers, w.held.First), End: nextCut(w.layers, w.held.End)})
}

// hold swaps the layers on the device for others.
func (w *worker[T]) hold(ctx context.Context, wants plan.Span) error {
	had := w.held
	for layer := had.First; layer < had.End; layer++ {
		if !wants.Contains(layer) {
			if err := w.device.Unload(layer); err != nil {
				return err
			}
		}
	}
	for _, lacks := range []plan.Span{{First: wants.First, End: min(wants.End, had.First)}, {First: max(wants.First, had.End), End: wants.End}} {
		if err := w.reload(ctx, lacks, w.layers); err != nil {
			return err
		}
	}
	w.held = wants
	return nil
}

// makePlan passes the sample along the shares, and has rank 0 plan from what it shows.
func (w *worker[T]) makePlan(ctx context.Context) error {
	drawn, counts, err := w.runSample(ctx)
	if err != nil {
		return err
	}
	allCounts, err := collectives.AllGatherValues(ctx, w.key("live counts"), counts)
	if err != nil {
		return err
	}
	var mine struct {
		Plan    plan.Plan
		Tracing bool
	}
	if w.group.Rank() == 0 {
		sizes := make([]plan.Layer, len(w.layers))
		for i, l := range w.layers {
			sizes[i] = l.Layer
		}
		mine.Plan = plan.Make(sizes, w.ranks, drawn, slices.Concat(allCounts...), plan.Options{
			Stages: w.options.Stages, Batch: w.options.Batch, Values: !w.options.CategoriesOnly, ElementBytes: raw.Size[T](),
		})
		mine.Tracing = w.options.Trace != nil
	}
	all, err := collectives.AllGatherValues(ctx, w.key("plan"), mine)
	if err != nil {
		return err
	}
	w.plan, w.tracing = all[0].Plan, all[0].Tracing
	return nil
}

// runSample takes the sample from the rank before, or on rank 0 draws it, runs it
// through this rank's layers, and sends what is left to the next rank.
func (w *worker[T]) runSample(ctx context.Context) (drawn plan.Sample, counts []plan.LiveCount, err error) {
	rank := w.group.Rank()
	before, after := w.neighbours()
	p := new(packet[T])
	switch {
	case rank == 0:
		var batch *sparse.Batch[T]
		if batch, drawn, err = draw(w.options.Sample, w.layers); err == nil {
			p.rows = numbered(batch, 0)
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
	return drawn, counts, err
}

// loadStage swaps this rank's share for the layers that the plan gives it.
func (w *worker[T]) loadStage(ctx context.Context) error {
	if err := w.passClasses(ctx); err != nil {
		return err
	}
	if err := w.hold(ctx, w.plan.SpanOf(w.group.Rank())); err != nil {
		return err
	}
	// Rows pass between stages folded, so only the last layer's classes are still needed.
	last := len(w.layers)
	w.entries = map[int]entry{last: w.entries[last]}
	return nil
}

// passClasses tells each stage how the layer before its first was folded, which it
// must know to fold its own. The rank that holds that layer sends it.
// All ranks go through the stages in the same order, so they can't deadlock.
func (w *worker[T]) passClasses(ctx context.Context) error {
	me := w.group.Rank()
	for rank, s := range w.plan.Spans {
		var err error
		switch mine := w.held.Contains(s.First - 1); {
		case mine && rank != me:
			err = w.sendClasses(ctx, s.First, rank)
		case !mine && rank == me && s.First > 0:
			err = w.receiveClasses(ctx, s.First, collectives.AnyRank)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *worker[T]) sendClasses(ctx context.Context, layer, to int) error {
	if !w.fold {
		return nil
	}
	e := w.entries[layer]
	return collectives.Send(ctx, w.key("classes"), to, append([]int32{int32(min(e.blockLeft, math.MaxInt32))}, e.classes...))
}

func (w *worker[T]) receiveClasses(ctx context.Context, layer, from int) error {
	if !w.fold {
		return nil
	}
	message, _, err := collectives.Recv[int32](ctx, w.key("classes"), from)
	if err == nil {
		w.entries[layer] = entry{blockLeft: int(message[0]), classes: message[1:]}
	}
	return err
}

// ready waits until every rank is set up. On rank 0 it returns the longest time
// that any spent reading layers and, if tracing, the offsets of their clocks.
func (w *worker[T]) ready(ctx context.Context) (reading time.Duration, offsets []time.Duration, err error) {
	longest := []int64{int64(w.reading)}
	if err := collectives.AllReduce(ctx, w.key("ready"), longest, collectives.Max); err != nil {
		return 0, nil, err
	}
	if w.tracing {
		offsets, err = w.clockOffsets(ctx)
	}
	return time.Duration(longest[0]), offsets, err
}

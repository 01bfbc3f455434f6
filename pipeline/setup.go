package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	"github.com/millrace-hpc/millrace/pipeline/internal/fold"
	"github.com/millrace-hpc/millrace/sparse"
)

// A node is one rank's part of a pipeline.
type node[T sparse.Float] struct {
	loader[T]
	wire[T]
	options Options[T]

	members []member
	layers  []summary
	// dropFrom is the first layer after which a row of zeros stays zero.
	dropFrom int
	plan     plan
}

// setUp does, with all the other ranks, everything that comes before the first batch.
func setUp[T sparse.Float](ctx context.Context, group *collectives.Group, device stage.Device[T], network sparse.Network, options Options[T]) (*node[T], error) {
	if err := cmp.Or(argument.Require("context", ctx), argument.Require("device", device), argument.Require("network", network)); err != nil {
		return nil, err
	}
	if argument.IsNil(options.Trace) {
		options.Trace = nil
	}
	n := &node[T]{
		loader:  loader[T]{network: network, device: device, fold: options.Fold, classes: map[int]fold.Classes{}},
		wire:    wire[T]{group: group, epoch: time.Now(), spare: make(spare.List[T], spareBuffers)},
		options: options,
	}
	for _, step := range []func(context.Context) error{n.agree, n.loadShare, n.makePlan, n.loadStage} {
		// A panic in the user's network or sample must reach the other ranks too.
		if err := panics.Catch(func() error { return step(ctx) }); err != nil {
			return nil, err
		}
	}
	return n, nil
}

func (n *node[T]) agree(ctx context.Context) error {
	err := exchange.Agree(ctx, collectives.AllGatherV, n.key("settings"), []exchange.Setting{
		{Name: "precision", Value: fmt.Sprint(8 * raw.Size[T]())},
		{Name: "the number of layers", Value: fmt.Sprint(n.network.Len())},
		{Name: "the number of stages", Value: fmt.Sprint(n.options.Stages)},
		{Name: "the batch size", Value: fmt.Sprint(n.options.Batch)},
		{Name: "folding", Value: fmt.Sprint(n.options.Fold)},
		{Name: "whether activations are wanted", Value: fmt.Sprint(!n.options.CategoriesOnly)},
	})
	if err == nil && n.network.Len() < 1 {
		return errors.New("the network has no layers")
	}
	if err != nil {
		return err
	}
	return n.options.validate(n.group.Size())
}

// share returns the layers that a rank loads before there is a plan.
func (n *node[T]) share(rank int) span {
	layers := n.network.Len()
	ranks := min(n.group.Size(), layers)
	return span{min(rank, ranks) * layers / ranks, min(rank+1, ranks) * layers / ranks}
}

// neighbours reports whether the ranks before and after this one have shares
// that adjoin its own.
func (n *node[T]) neighbours() (before, after bool) {
	mine := n.share(n.group.Rank())
	return !mine.empty() && mine.First > 0, mine.End < n.network.Len()
}

// loadShare times the device, loads this rank's share, and learns of the others.
func (n *node[T]) loadShare(ctx context.Context) (err error) {
	var mine struct {
		Member member
		Layers []summary
	}
	mine.Member.Info = n.device.Info()
	mine.Member.Host = topology.ThisHost()
	if mine.Member.Rates, err = probe(ctx, n.device); err != nil {
		return err
	}

	rank := n.group.Rank()
	share := n.share(rank)
	before, after := n.neighbours()
	if before {
		if err := n.receiveClasses(ctx, share.First, rank-1); err != nil {
			return err
		}
	}
	if mine.Layers, err = n.load(ctx, share); err != nil {
		return err
	}
	if after {
		if err := n.sendClasses(ctx, share.End, rank+1); err != nil {
			return err
		}
	}
	if !share.empty() {
		mine.Member.BatchRows = n.device.BatchRows(share.First, share.End)
	}

	all, err := exchange.All(ctx, collectives.AllGatherV, n.key("layers"), mine)
	for _, theirs := range all {
		// A rank with no share has no stage either, unless in a further copy.
		if len(theirs.Layers) == 0 {
			theirs.Member.BatchRows = n.members[0].BatchRows
		}
		n.members, n.layers = append(n.members, theirs.Member), append(n.layers, theirs.Layers...)
	}
	for i, l := range n.layers {
		if !l.KeepsZero {
			n.dropFrom = i
		}
	}
	if err != nil {
		return err
	}
	return checkChain(n.layers)
}

// makePlan passes the sample along the shares, and has rank 0 plan from what it shows.
func (n *node[T]) makePlan(ctx context.Context) error {
	drawn, counts, err := n.surveyShare(ctx)
	if err != nil {
		return err
	}
	allCounts, err := exchange.All(ctx, collectives.AllGatherV, n.key("census"), counts)
	if err != nil {
		return err
	}
	if n.group.Rank() == 0 {
		n.plan = makePlan(newModel(drawn, n.layers, slices.Concat(allCounts...)), n.members, wishes{
			n.options.Stages, n.options.Batch, !n.options.CategoriesOnly, raw.Size[T](),
		})
		n.plan.Tracing = n.options.Trace != nil
	}
	plans, err := exchange.All(ctx, collectives.AllGatherV, n.key("plan"), n.plan)
	if err != nil {
		return err
	}
	n.plan = plans[0]
	return nil
}

func (n *node[T]) surveyShare(ctx context.Context) (drawn sample, counts []census, err error) {
	rank := n.group.Rank()
	before, after := n.neighbours()
	p := new(packet[T])
	switch {
	case rank == 0:
		var batch *sparse.Batch[T]
		if batch, drawn, err = draw(n.options.Sample, n.layers); err == nil {
			p.rows = numbered(batch, 0)
		}
	case before:
		p, err = n.receive(ctx)
	}
	if err != nil {
		return drawn, nil, err
	}
	if p.rows, counts, err = survey(ctx, &n.loader, n.share(rank), n.dropFrom, p.rows); err == nil && after {
		err = n.send(ctx, rank+1, p)
	}
	return drawn, counts, err
}

// loadStage swaps this rank's share for the layers that the plan gives it.
func (n *node[T]) loadStage(ctx context.Context) error {
	rank := n.group.Rank()
	if err := n.passClasses(ctx); err != nil {
		return err
	}
	had, wants := n.share(rank), n.plan.spanOf(rank)
	for layer := had.First; layer < had.End; layer++ {
		if !wants.contains(layer) {
			if err := n.device.Unload(layer); err != nil {
				return err
			}
		}
	}
	for _, lacks := range []span{{wants.First, min(wants.End, had.First)}, {max(wants.First, had.End), wants.End}} {
		if err := n.reload(ctx, lacks, n.layers); err != nil {
			return err
		}
	}
	// Only the network's output is ever unfolded.
	last := len(n.layers)
	n.classes = map[int]fold.Classes{last: n.classes[last]}
	return nil
}

// passClasses gives each stage the classes that enter it, from the rank whose
// share made them. All ranks take the stages in one order, so none waits in a cycle.
func (n *node[T]) passClasses(ctx context.Context) error {
	me := n.group.Rank()
	for rank, s := range n.plan.Spans {
		var err error
		switch mine := n.share(me).contains(s.First - 1); {
		case mine && rank != me:
			err = n.sendClasses(ctx, s.First, rank)
		case !mine && rank == me && s.First > 0:
			err = n.receiveClasses(ctx, s.First, collectives.AnyRank)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (n *node[T]) sendClasses(ctx context.Context, layer, to int) error {
	if !n.fold {
		return nil
	}
	return collectives.Send(ctx, n.key("classes"), to, []int32(n.classes[layer]))
}

func (n *node[T]) receiveClasses(ctx context.Context, layer, from int) (err error) {
	if n.fold {
		n.classes[layer], _, err = collectives.Recv[int32](ctx, n.key("classes"), from)
	}
	return err
}

// ready waits until every rank is set up. On rank 0 it returns the longest time
// that any spent reading layers and, if tracing, the offsets of their clocks.
func (n *node[T]) ready(ctx context.Context) (reading time.Duration, offsets []time.Duration, err error) {
	longest := []int64{int64(n.reading)}
	if err := collectives.AllReduce(ctx, n.key("ready"), longest, collectives.Max); err != nil {
		return 0, nil, err
	}
	if n.plan.Tracing {
		offsets, err = n.clockOffsets(ctx)
	}
	return time.Duration(longest[0]), offsets, err
}

package pipeline

import (
	"context"
	"slices"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/internal/ranks"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/pipeline/internal/plan"
	"github.com/millrace-hpc/millrace/sparse"
)

// trialWidth is the width of the trials that don't follow the network's own.
const trialWidth = 512

// A timingRole says what a rank times. Ranks of one host whose devices have the same
// name are of one kind. The first of each kind times its device, and the first
// two consecutive ranks of each pair of kinds time the channel between them.
type timingRole struct {
	DeviceBy, ChannelBy int  // the ranks whose timings stand for this one's
	Echoes              bool // the rank before times its channel to this one
}

// calibrate gives rank 0 the rates of every rank's device, and the cost of each handover.
// Devices, channels and links are timed in turn, so that they don't disturb each other.
func (w *worker[T]) calibrate(ctx context.Context) (err error) {
	type timings struct {
		Rates plan.Rates
		// Channel is to the next rank. Inlet is from the one before, or zero if they have no link.
		Channel ranks.ChannelTime
		Inlet   float64
	}
	var mine timings
	rank := w.group.Rank()
	if w.timing.DeviceBy == rank {
		if mine.Rates, err = w.timeDevice(ctx); err != nil {
			return err
		}
	}
	if err := collectives.Barrier(ctx, w.key("timed")); err != nil {
		return err
	}
	sends := rank+1 < w.group.Size()
	if mine.Channel, err = ranks.TimeChannel(ctx, w.group, sends && w.timing.ChannelBy == rank, w.timing.Echoes); err != nil {
		return err
	}
	if w.fold {
		w.needsHost = "folding compares rows on the host"
	}
	const linkRows = 2048
	traffic := ranks.Traffic{Receives: rank > 0, Sends: sends, Rows: linkRows, Width: trialWidth, NeedsHost: w.needsHost}
	inlet, whyNot, err := ranks.TimeLinks(ctx, w.group, w.device, traffic)
	if err != nil {
		return err
	}
	mine.Inlet, w.needsHost = inlet.Seconds()/(linkRows*trialWidth), whyNot

	all, err := collectives.GatherValues(ctx, w.key("rates"), 0, mine)
	for rank := range all {
		w.ranks[rank].Rates = all[w.timings[rank].DeviceBy].Rates
	}
	for rank := range len(all) - 1 {
		from, to, channel := &w.ranks[rank], &w.ranks[rank+1], all[w.timings[rank].ChannelBy].Channel
		// The two ranks share a handover's steps: filling a slot and reading it, or the way through the host.
		steps := from.Rates.Move + all[rank+1].Inlet
		if all[rank+1].Inlet == 0 {
			steps = copyCost(from)*from.Rates.ToHost + copyCost(to)*(channel.Byte*float64(raw.Size[T]())+to.Rates.FromHost)
		}
		from.Handover = plan.Handover{Activation: steps / 2, Batch: channel.Message}
	}
	return err
}

// copyCost returns a rank's time to copy a batch, over what its trials show. Their few rows stay in a CPU's L2, and a
// batch's don't. Without this the plan cuts too early in a network whose rows are still dying.
func copyCost(r *plan.Rank) float64 {
	if r.Footprint.Threads == 0 { // a GPU
		return 1
	}
	return 2
}

// timeDevice times the device on layers like the network's. The best of a few runs of those is
// steadier than one run of each real layer, which any interruption would make look costly.
// They take the quarter of the rank's memory that the sample's rows have afterwards.
func (w *worker[T]) timeDevice(ctx context.Context) (r plan.Rates, err error) {
	const (
		mostRows      = 1 << 14
		rowCopies     = 4       // of a row that enters or leaves
		edgeBytes     = 48      // while a layer is made, analysed and loaded
		mostSources   = 1 << 16 // whose tile outgrows L2, as any wider one does
		leastEdges    = 1 << 15
		networkShare  = 32 // a larger trial has at most this fraction of the network's edges
		repeats       = 3
		sparseEntries = trialWidth / 4
	)
	layers, room := sizes(w.layers), int(w.self.Budget.Room()/4)
	threads := w.self.SampleThreads(layers, w.planOptions)
	w.setThreads(threads)
	runner := trialRunner[T]{device: w.device, first: len(layers)}
	kernels := func(layers ...*sparse.Layer) float64 {
		return runner.perRow(ctx, trial{layers: layers, mostRows: mostRows})
	}

	// Each of these adds one kind of work to a trial that has been timed.
	wide, copying, normalizing := spread(trialWidth), sparse.Identity(trialWidth), sparse.Identity(trialWidth)
	normalizing.LayerNorm, normalizing.Epsilon = true, 1
	lowered, err := normalizing.Lower()
	if err != nil {
		return r, err
	}
	r.Move = kernels(wide, copying, copying, copying) / ((1 + repeats) * trialWidth)
	r.Visit = max(kernels(wide, normalizing, normalizing, normalizing)-(1+repeats)*trialWidth*r.Move, 0) / float64(repeats*lowered.Passes())

	hostRows := min(room/(rowCopies*trialWidth*raw.Size[T]()), mostRows/4)
	enter := trial{layers: []*sparse.Layer{sink(trialWidth)}, entries: sparseEntries, mostRows: hostRows}
	r.Entry = runner.perRow(ctx, enter) / sparseEntries
	enter.entries, enter.wall = 0, true
	r.FromHost = runner.perRow(ctx, enter) / trialWidth
	r.ToHost = runner.perRow(ctx, trial{layers: []*sparse.Layer{wide}, values: true, wall: true, mostRows: hostRows}) / trialWidth
	r.Job = runner.perRow(ctx, trial{layers: []*sparse.Layer{sink(1)}, wall: true}) * float64(w.device.Info().TileRows)

	edges := 0
	for _, l := range layers {
		edges += l.Edges
	}
	mostEdges := max(min(max(edges/networkShare, leastEdges), room/edgeBytes), 1)
	perEdge := func(s plan.Shape, sharing int) float64 {
		s.In = min(s.In, mostEdges, mostSources)
		s.Degree = min(s.Degree, s.In)
		s.Out = max(min(s.Out, mostEdges/s.Degree), sharing)
		timed := trialLayers(s, sharing)
		in, edges := timed[0].In, len(timed)*timed[0].Edges()
		all := kernels(slices.Insert(timed, 0, spread(in))...)
		return max(all-float64(in)*r.Move, all/2) / float64(edges)
	}
	block, gather := plan.Shapes(layers)
	for i, s := range block {
		r.Block[i] = perEdge(s, 2*layout.Panel)
	}
	for i, s := range gather {
		r.Gather[i] = perEdge(s, 1)
	}
	r.SkipsZeros = w.self.Footprint.BySource > 0
	if had := w.self.Footprint.Threads; threads < had {
		r = r.Slowed(float64(threads) / float64(had))
	}
	return r, runner.err
}

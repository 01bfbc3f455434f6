package plan

import (
	"slices"

	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/internal/topology"
)

// A Span is the layers from First up to, but not including, End.
type Span struct{ First, End int }

// Empty reports whether the span has no layer.
func (s Span) Empty() bool { return s.First >= s.End }

// Contains reports whether a layer is in the span.
func (s Span) Contains(layer int) bool { return s.First <= layer && layer < s.End }

// A Layer is what the planner knows of one layer of the network.
type Layer struct {
	In, Out, Edges int
	// These count what a device computes: output neurons, and the edges that each kernel
	// takes. Folding may make them smaller than Out and Edges.
	Neurons, BlockEdges, GatherEdges int
	// CPUBytes is the layer's size once it is loaded on a CPU.
	CPUBytes int
	// Slots, if not zero, says that a CPU runs the layer in place, in a tile of so many neurons.
	Slots int
	// Window, if not zero, is how many of its neurons a CPU holds at once if they are not wanted. Only a network's last layer has one.
	Window int
	// RowKernel is zero unless a CPU's kernel for sparse rows may serve the layer.
	RowKernel RowKernel
	// ActivationVisits counts the activations of one row that steps other than the product
	// visit, such as a LayerNorm. An activation counts once for each visit.
	ActivationVisits int
	// Graph is zero unless the layer is a graph of operations. Its edges are then those of all its matrices.
	Graph Graph
	// ContinuesBlock says that the layer is in the same residual block as the one before it,
	// so that no cut and no merging of rows may come between them.
	ContinuesBlock bool
	// ReadScratchBytes is the temporary bytes needed to read the layer from its file. They are
	// freed before the layer is analysed.
	ReadScratchBytes int
	// LoadSeconds is how long the layer took to read and analyse.
	LoadSeconds float64
}

// A RowKernel is what the planner must know of a layer whose weights a CPU may copy, to skip the zeros of sparse rows.
type RowKernel struct {
	// Bytes is the memory of the copies. InputBytes is that of the one with which sparse inputs need no tile, or zero.
	Bytes, InputBytes int
	// It is estimated to save the fraction Saving of the layer's time, less Cost times the fraction of its inputs that are set.
	Saving, Cost float64
}

// A Graph is what the planner must know of a layer whose ends don't show what lies between them.
type Graph struct {
	// It holds so many Buffers at once, of up to Widest neurons, or as many as it takes.
	Widest, Buffers int
	// Heaviest is the product that has the most edges, if any has some.
	Heaviest Shape
}

// A Rank describes one rank: its host, its memory budget and its device.
type Rank struct {
	topology.Site
	Budget memory.Budget
	stage.Info
	Footprint stage.Footprint
	Rates     Rates
	// Handover is to the next rank.
	Handover Handover
	// MaxJobRows is the most rows that are worth giving to the device in one job.
	MaxJobRows int
}

// withThreads returns the rank as it would be with at most n threads. Its speed
// is taken to be proportional to its threads.
func (r Rank) withThreads(n int) Rank {
	if had := r.Footprint.Threads; n < had {
		r.Rates = r.Rates.Slowed(float64(had) / float64(n))
		r.Footprint.Threads, r.TileRows = n, max(r.TileRows/had*n, 1)
	}
	return r
}

// isGPU reports whether the rank's device keeps layers in memory of its own.
func (r Rank) isGPU() bool { return r.Footprint.Own > 0 }

// perBatch returns the seconds that a batch of any size costs the rank.
func (r *Rank) perBatch() float64 { return r.Rates.Job + r.Handover.Batch }

// A Sample describes the input rows that were run before planning. It is zero if the
// caller gave no inputs to draw from.
type Sample struct {
	Inputs  int // rows in all the inputs
	Rows    int // rows drawn from those
	Entries int // non-zeros in the rows drawn
}

// sparse reports whether the inputs have so few entries that even a tile of unusually full rows goes to the row kernel.
func (s Sample) sparse(width int) bool {
	const oneIn = 1024
	return s.Rows > 0 && s.Entries*oneIn < s.Rows*width
}

// DensestRunRows is the number of consecutive sample rows over which [LiveCount.Densest] is
// counted. Such a run stands for the rows that are in flight at one time.
const DensestRunRows = 64

// A LiveCount says how many rows of the sample are not all zero after a layer.
type LiveCount struct {
	Live int
	// Distinct is how many of the live rows differ. Without folding, it equals Live.
	Distinct int
	// Densest is the most live rows among any [DensestRunRows] consecutive rows of the sample.
	Densest int
	// Zeros is the fraction of their activations that are zero. It is counted only where the next layer has a [RowKernel].
	Zeros float64
}

// maxLive returns an upper estimate of the fraction of the rows in flight that are live.
// In sorted inputs, the live rows may all be adjacent. A sample that is short, or that
// skips many inputs between its rows, can miss such a run, so the estimate is then 1.
func (c LiveCount) maxLive(s Sample) float64 {
	const maxGap, margin = 128, 4
	if s.Rows < DensestRunRows || s.Inputs > maxGap*s.Rows {
		return 1
	}
	return min(float64(c.Densest+margin)/DensestRunRows, 1)
}

// Options are what the user asked for.
type Options struct {
	// Stages is zero for one stage on each rank, unless that cuts between GPUs at a loss.
	// Batch is zero to let the plan choose.
	Stages, Batch int
	// AutoStages lets the plan choose the number of stages.
	AutoStages bool
	Fold       bool
	// ReturnsActivations says that the caller wants the last layer's activations, and not only
	// the numbers of the live rows.
	ReturnsActivations bool
	// Top is how many of each row's best classes are wanted.
	Top int
	// ElementBytes is the size of an activation.
	ElementBytes int
}

// withHostRanking returns the options as they are once it is known who finds the best classes.
// Unless every device can, the last layer's activations must come to the host.
func (o Options) withHostRanking(width int, ranks []Rank) Options {
	if o.Top > 0 && (o.Fold || slices.ContainsFunc(ranks, func(r Rank) bool { return !r.FindsBest(o.Top, width) })) {
		o.ReturnsActivations = true
	}
	return o
}

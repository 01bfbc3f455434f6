package plan

import (
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/internal/topology"
)

// A Span is layers First up to End.
type Span struct{ First, End int }

// Empty reports whether the span has no layer.
func (s Span) Empty() bool { return s.First >= s.End }

// Contains reports whether a layer is in the span.
func (s Span) Contains(layer int) bool { return s.First <= layer && layer < s.End }

// A Layer is the size of a layer.
type Layer struct {
	In, Out, Edges int
	// These count what a device computes, which is less if the layer is folded.
	Neurons, BlockEdges, GatherEdges int
	// CPUBytes is its size in the form that a CPU computes.
	CPUBytes int
	// Passes is how many activations of a row the steps besides the product go over, in all.
	Passes int
	// Joined says that the layer is in the same residual block as the one before,
	// so that nothing may come between them.
	Joined bool
	// Scratch is the bytes that its reader needs besides the layer's own, and frees before it is analysed.
	Scratch int
	// LoadSeconds is how long it took to read and analyse.
	LoadSeconds float64
}

// A Rank is where a rank runs, and on what device.
type Rank struct {
	topology.Site
	Budget topology.Budget
	stage.Info
	Footprint stage.Footprint
	Rates     Rates
	// BatchRows is the most rows that are worth giving to one of the device's jobs.
	BatchRows int
}

// withThreads returns a rank as it would be with at most so many threads.
func (r Rank) withThreads(n int) Rank {
	if had := r.Footprint.Threads; n < had {
		slower := float64(had) / float64(n)
		r.Rates = Rates{r.Rates.Block * slower, r.Rates.Gather * slower}
		r.Footprint.Threads, r.TileRows = n, max(r.TileRows/had*n, 1)
	}
	return r
}

// Rates are the seconds that each kernel of a device takes for one edge of one row.
type Rates struct{ Block, Gather float64 }

// A Sample describes the input rows that were run to plan from. It is zero if there were none.
type Sample struct {
	Inputs  int // rows that it was drawn from
	Rows    int
	Entries int // non-zeros in those rows
}

// Stretch is how many consecutive rows of the sample stand for the rows that are in flight together.
const Stretch = 64

// A LiveCount says how many rows of the sample are not all zero after a layer.
type LiveCount struct {
	Live int
	// Distinct is how many of them differ. Without folding, all are taken to.
	Distinct int
	// Densest is the most that lie in one [Stretch].
	Densest int
}

// mostLive returns the greatest share of the rows in flight that may be live. Sorted
// inputs have their live rows together, which a sample shows only if its rows lie close.
func (c LiveCount) mostLive(s Sample) float64 {
	const widestGap, margin = 128, 4
	if s.Rows < Stretch || s.Inputs > widestGap*s.Rows {
		return 1
	}
	return min(float64(c.Densest+margin)/Stretch, 1)
}

// Options are what the user asked for.
type Options struct {
	// Stages is zero for one a rank, and Batch is zero to have it chosen.
	Stages, Batch int
	// AutoStages chooses the number of stages too.
	AutoStages bool
	Fold       bool
	// Values says that the last layer's activations are wanted.
	Values bool
	// ElementBytes is the size of an activation.
	ElementBytes int
}

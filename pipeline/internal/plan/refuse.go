package plan

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/millrace-hpc/millrace/internal/memory/bytesize"
)

// Check returns an error that says what would help, if no plan can fit in the ranks'
// budgets. It runs before the sample, so [Make] may still fail if the input rows prove large.
func Check(layers []Layer, ranks []Rank, o Options) error {
	pl := newPlanner(layers, ranks, nil, o)
	if pl.fitsAsRequested() {
		return nil
	}
	return pl.refusal()
}

// CheckSample repeats [Check] once the sample is drawn. That has assumed inputs so sparse that no tile need hold them.
func CheckSample(layers []Layer, ranks []Rank, s Sample, o Options) error {
	if layers[0].RowKernel.InputBytes == 0 || s.sparse(layers[0].In) {
		return nil
	}
	layers = slices.Clone(layers)
	layers[0].RowKernel.InputBytes = 0
	return Check(layers, ranks, o)
}

// CheckLayer returns an error if a rank has no room even to read and analyse a layer.
func CheckLayer(l *Layer, r *Rank, o Options) error {
	if l.ReadingBytes(o) <= float64(r.Budget.Room()) {
		return nil
	}
	// The layer has not been analysed yet, so assume its largest loaded form.
	worst := *l
	worst.Neurons, worst.CPUBytes = l.Out, (l.Edges+l.Out)*(o.ElementBytes+4)
	o.Stages = 0
	return newPlanner([]Layer{worst}, []Rank{*r}, nil, o).tooLarge("it", Span{0, 1}, r)
}

func (pl *planner) fitsAsRequested() bool {
	if pl.AutoStages {
		return slices.ContainsFunc(pl.stageCounts(), pl.fits)
	}
	return pl.fits(pl.requestedStages())
}

func (pl *planner) fits(stages int) bool {
	return pl.cut(pl.ranks, stages, minimal, rough, func(*Rank, int) float64 { return 0 }) != nil
}

// refusal returns the error that explains why no plan fits, and what would.
func (pl *planner) refusal() error {
	byRoom := func(a, b Rank) int { return cmp.Compare(a.Budget.Room(), b.Budget.Room()) }
	least, most := slices.MinFunc(pl.ranks, byRoom), slices.MaxFunc(pl.ranks, byRoom)
	for s := (Span{}); s.End < len(pl.layers); {
		if s = pl.blockAt(s.End); pl.memory.need(&most, s, minimal, 1) > float64(most.Budget.Room()) {
			if s.End == s.First+1 {
				return pl.tooLarge(fmt.Sprint("layer ", s.End), s, &most)
			}
			return pl.tooLarge(fmt.Sprintf("the residual block of layers %d to %d", s.First+1, s.End), s, &most)
		}
	}

	remedy, stages := pl.memoryAdvice(), pl.requestedStages()
	if at := slices.IndexFunc(pl.stageCounts(), pl.fits); at >= 0 {
		remedy = fmt.Sprintf("set Options.Stages to %d, or %s", pl.stageCounts()[at], remedy)
	} else if ranks := pl.ranksNeeded(); ranks > 0 {
		remedy = fmt.Sprintf("run it as %d stages, on ranks that each have as much, or %s", ranks, remedy)
	}
	on := fmt.Sprint(stages, " stages")
	if stages == 1 {
		on = "one stage"
	}
	return fmt.Errorf("not enough memory: the layers take %s, which is too much for %s when %s; %s",
		bytesize.Format(pl.memory.sums[len(pl.layers)]), on, describeBudget(&least), remedy)
}

// tooLarge returns the error for a layer or residual block that doesn't fit on a rank by itself.
func (pl *planner) tooLarge(what string, s Span, r *Rank) error {
	edges, width := 0, 0
	for _, l := range pl.layers[s.First:s.End] {
		edges, width = edges+l.Edges, max(width, l.In, l.Out)
	}
	need := sufficientBudget(func(bytes int64) bool {
		return pl.memory.need(r, s, minimal, 1) <= float64(r.Budget.Resized(bytes).Room())
	})
	return fmt.Errorf("not enough memory: %s (neurons: %d, edges: %d) needs %s on one rank, and %s; %s",
		what, width, edges, bytesize.Format(need), describeBudget(r), pl.memoryAdvice())
}

func describeBudget(r *Rank) string {
	text := fmt.Sprintf("a rank may use %s (%s)", bytesize.Format(r.Budget.Bytes), r.Budget.Source)
	if r.Budget.Program > r.Budget.Bytes/10 {
		text += fmt.Sprintf(", of which the program needs %s", bytesize.Format(r.Budget.Program))
	}
	return text
}

// memoryAdvice says how large a budget each rank would need for the run to fit.
func (pl *planner) memoryAdvice() string {
	trial := *pl
	trial.ranks = slices.Clone(pl.ranks)
	bytes := sufficientBudget(func(bytes int64) bool {
		for i, r := range pl.ranks {
			trial.ranks[i].Budget = r.Budget.Resized(bytes)
		}
		return trial.fitsAsRequested()
	})
	text := fmt.Sprintf("give each rank %d MiB", bytes>>20)
	if pl.ranks[0].Budget.Asked {
		text = fmt.Sprintf("set Options.Memory to %dMiB", bytes>>20)
	}
	if pl.ElementBytes > 4 {
		text += "; float32 needs less"
	}
	return text
}

// sufficientBudget returns a little more than the smallest budget that is enough. The
// margin is there because the process's own memory differs from run to run.
func sufficientBudget(enough func(bytes int64) bool) int64 {
	mebibytes := 1
	for mebibytes < 1<<30 && !enough(int64(mebibytes)<<20) {
		mebibytes *= 2
	}
	mebibytes = sort.Search(mebibytes, func(n int) bool { return enough(int64(n) << 20) })
	return int64(mebibytes+mebibytes/32+8) << 20
}

// ranksNeeded returns how many stages it would take to hold the network, if any added ranks
// were like the last one. It returns zero if no number of stages would do.
func (pl *planner) ranksNeeded() (ranks int) {
	for first := 0; first < len(pl.layers); ranks++ {
		r, end := &pl.ranks[min(ranks, len(pl.ranks)-1)], first
		for end < len(pl.layers) && pl.memory.need(r, Span{first, pl.blockAt(end).End}, minimal, 1) <= float64(r.Budget.Room()) {
			end = pl.blockAt(end).End
		}
		if end == first {
			return 0
		}
		first = end
	}
	return ranks
}

// blockAt returns the block that begins at a layer. A block is what no cut may divide: a
// residual block, or one layer outside any.
func (pl *planner) blockAt(first int) Span {
	end := first + 1
	for end < len(pl.layers) && pl.layers[end].ContinuesBlock {
		end++
	}
	return Span{first, end}
}

package plan

import (
	"cmp"
	"slices"
)

// A Plan says what each rank does. Rank r runs stage r%Stages of copy r/Stages.
type Plan struct {
	Stages int
	// Spans has the layers of each rank that belongs to a whole copy.
	Spans []Span
	// MergeBefore lists the layers before which folding looks for identical rows.
	MergeBefore []int
	// Batch is the input rows in a batch, and Window the batches in flight in a copy.
	Batch, Window int
	// Queue is how many batches may wait at either end of a stage.
	Queue int
	// Threads and Memory have, for each span, the threads that compute it and the most
	// host memory that its rank is expected to hold, in bytes.
	Threads []int
	Memory  []int64

	Forecast Forecast
	// FasterStages, unless it is zero, is expected to be Speedup times as fast as Stages.
	FasterStages int
	Speedup      float64
}

// Copies returns how many copies of the pipeline share the inputs.
func (p *Plan) Copies() int { return len(p.Spans) / p.Stages }

// SpanOf returns a rank's layers, which are none if it is idle.
func (p *Plan) SpanOf(rank int) Span {
	if rank >= len(p.Spans) {
		return Span{}
	}
	return p.Spans[rank]
}

// Next returns the rank to which a rank's results go.
func (p *Plan) Next(rank int) int {
	if (rank+1)%p.Stages == 0 {
		return 0
	}
	return rank + 1
}

// Make plans a pipeline of at least one layer and one rank. counts has an entry for each
// layer. It fails if nothing fits in the ranks' budgets.
func Make(layers []Layer, ranks []Rank, s Sample, counts []LiveCount, o Options) (Plan, error) {
	pl := newPlanner(layers, ranks, newModel(s, layers, counts), o)
	var p *Plan
	if o.AutoStages {
		if p = pl.fastest(nil); p != nil {
			p = pl.plan(p.Stages, exact)
		}
	} else if p = pl.plan(pl.askedStages(), exact); p != nil {
		other := pl.fastest(p)
		if speedup := p.Forecast.Seconds() / other.Forecast.Seconds(); speedup >= worthSaying {
			p.FasterStages, p.Speedup = other.Stages, speedup
		}
	}
	if p == nil {
		return Plan{}, pl.refusal()
	}
	return *p, nil
}

// A planner holds what all the plans for one job have in common.
type planner struct {
	Options
	layers []Layer
	links  int // residual blocks, and layers outside them
	ranks  []Rank
	memory *memoryModel
	time   *model // nil until there is a sample
}

func newPlanner(layers []Layer, ranks []Rank, time *model, o Options) *planner {
	pl := &planner{Options: o, layers: layers, ranks: ranks, time: time, memory: newMemoryModel(layers, time, o)}
	for _, l := range layers {
		if !l.Joined {
			pl.links++
		}
	}
	return pl
}

func (pl *planner) askedStages() int { return min(cmp.Or(pl.Stages, len(pl.ranks)), pl.links) }

// plan returns the best plan with so many stages, or nil if none fits.
func (pl *planner) plan(stages int, e effort) (best *Plan) {
	// The batch size depends on the cuts, and the cuts a little on the batch size.
	// So cut as if batches were huge, choose the size, and cut again.
	first := &Plan{Stages: stages, MergeBefore: pl.time.mergeBefore}
	first.Spans = pl.cut(pl.ranks, stages, leanest, rough, func(r *Rank, layer int) float64 { return pl.time.seconds(layer, r.Rates, 0) })
	if first.Spans == nil {
		return nil
	}
	wanted := shape{batch: first.chooseBatch(pl.time, pl.ranks, pl.Options), threads: 1}
	tileRows := 1 // of one thread
	for copyRanks := range slices.Chunk(pl.ranks[:len(first.Spans)], stages) {
		// A stage needs a batch for each job that it runs at once, and one that waits.
		// One more between each two stages absorbs small differences in their pace.
		window := stages - 1
		for _, r := range copyRanks {
			window += r.Depth + 1
			wanted.threads, tileRows = max(wanted.threads, r.Footprint.Threads), max(tileRows, r.withThreads(1).TileRows)
		}
		wanted.window = max(wanted.window, window)
	}

	// A shape that only just fits may force uneven cuts, so a few are compared.
	const compared = 4
	found := 0
	for _, sh := range wanted.leaner(stages, tileRows) {
		p := pl.planShape(stages, sh, e)
		if p == nil {
			continue
		}
		if best == nil || p.Forecast.Seconds() < best.Forecast.Seconds() {
			best = p
		}
		if found++; found == compared || e == rough || pl.Batch > 0 || pl.ample(stages, sh) {
			break
		}
	}
	return best
}

// leaner lists a shape and ever leaner ones, giving up first what costs least time.
func (sh shape) leaner(stages, tileRows int) []shape {
	shapes := []shape{sh}
	lower := func(n *int, least, step int) {
		for *n > least {
			*n = max(*n/2/step*step, least)
			shapes = append(shapes, sh)
		}
	}
	for {
		if lower(&sh.batch, sh.threads*tileRows, sh.threads*tileRows); sh.threads == 1 {
			break
		}
		lower(&sh.threads, sh.threads/2, 1)
	}
	lower(&sh.window, stages+1, 1)
	lower(&sh.batch, 1, 1)
	lower(&sh.window, 1, 1)
	return shapes
}

// ample reports whether every rank could hold any stage, so that memory decides nothing.
func (pl *planner) ample(stages int, sh shape) bool {
	all := pl.memory.all()
	later := Span{min(stages-1, 1), all.End}
	return !slices.ContainsFunc(pl.ranks, func(r Rank) bool { return !pl.holds(&r, all, stages, sh) || !pl.holds(&r, later, stages, sh) })
}

func (pl *planner) holds(r *Rank, s Span, stages int, sh shape) bool {
	return pl.memory.need(r, s, sh, len(pl.ranks)/stages) <= float64(r.Budget.Room())
}

// planShape returns the plan of one shape, or nil if that doesn't fit.
func (pl *planner) planShape(stages int, sh shape, e effort) *Plan {
	ranks := slices.Clone(pl.ranks)
	for i, r := range ranks {
		ranks[i] = r.withThreads(sh.threads)
	}
	p := &Plan{Stages: stages, MergeBefore: pl.time.mergeBefore, Batch: sh.batch, Window: sh.window, Queue: min(sh.window, queueBatches)}
	p.Spans = pl.cut(ranks, stages, sh, e, func(r *Rank, layer int) float64 { return pl.time.seconds(layer, r.Rates, padding(r, sh.batch)) })
	if p.Spans == nil {
		return nil
	}
	for i, s := range p.Spans {
		// One rank's want of memory takes no threads from the others.
		r, own := &pl.ranks[i], sh
		for own.threads = r.Footprint.Threads; !pl.holds(r, s, stages, own); {
			own.threads--
		}
		ranks[i], p.Threads = r.withThreads(own.threads), append(p.Threads, own.threads)
		// Few inputs need less than the plan has room for.
		inputs := pl.time.sample.Inputs
		if inputs > 0 {
			own.batch = min(own.batch, inputs)
			own.threads = min(own.threads, inputs)
			own.window = min(own.window, (inputs+own.batch-1)/own.batch)
		}
		inputBytes, _ := pl.memory.ends(inputs)
		p.Memory = append(p.Memory, r.Budget.Expected(int64(inputBytes))+int64(pl.memory.need(r, s, own, p.Copies())))
	}
	p.Forecast = pl.time.forecast(p, ranks)
	return p
}

package plan

import (
	"cmp"
	"slices"
)

// A Plan says what each rank does. Rank r runs stage r%Stages of copy r/Stages.
type Plan struct {
	Stages int
	// Spans has each rank's layers. It leaves out the last ranks if they are too few
	// to form another copy of the pipeline.
	Spans []Span
	// MergeBefore lists the layers before which folding looks for identical rows.
	MergeBefore []int
	// Batch is the number of input rows in a batch. InFlight is the most batches that
	// one copy of the pipeline has in flight.
	Batch, InFlight int
	// JobRows is the most rows that a job is expected to have: a batch, or all the inputs if they are fewer.
	JobRows int
	// QueuedBatches is how many batches may wait at either end of a stage.
	QueuedBatches int
	// Threads and Memory are indexed like Spans. They give each rank's number of compute
	// threads, and the most host memory that it is expected to hold, in bytes.
	Threads []int
	Memory  []int64
	// BySource is the part of each rank's Memory that is for its row kernel's copies of weights.
	BySource []float64

	Forecast Forecast
	// FasterStages is a number of stages that is expected to be Speedup times as fast
	// as this plan, or zero if none is clearly faster.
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
// layer. Make fails if no plan fits in the ranks' memory budgets.
func Make(layers []Layer, ranks []Rank, s Sample, counts []LiveCount, o Options) (Plan, error) {
	pl := newPlanner(layers, ranks, newTimeModel(s, layers, counts, &ranks[0].Rates), o)
	var p *Plan
	if o.AutoStages {
		if p = pl.fastest(nil); p != nil {
			p = pl.plan(p.Stages, exact)
		}
	} else if p = pl.plan(pl.requestedStages(), exact); p != nil {
		other := pl.fastest(p)
		if other != p && o.Stages == 0 && pl.cutsGPUsAtALoss(p) {
			p = pl.plan(other.Stages, exact)
		} else if now, then := p.Forecast.Seconds(), other.Forecast.Seconds(); now >= minSpeedup*then && (s.Inputs == 0 || now-then >= minSaving) {
			p.FasterStages, p.Speedup = other.Stages, now/then
		}
	}
	if p == nil {
		return Plan{}, pl.refusal()
	}
	p.JobRows = min(p.Batch, cmp.Or(s.Inputs, p.Batch))
	return *p, nil
}

// A planner holds what all the candidate plans for one pipeline have in common.
type planner struct {
	Options
	layers []Layer
	blocks int // the most stages that the layers can be cut into
	ranks  []Rank
	memory *memoryModel
	time   *timeModel // nil in Check and CheckLayer, which run before the sample
}

func newPlanner(layers []Layer, ranks []Rank, time *timeModel, o Options) *planner {
	o = o.withHostRanking(layers[len(layers)-1].Out, ranks)
	pl := &planner{Options: o, layers: layers, ranks: ranks, time: time, memory: newMemoryModel(layers, time, o)}
	for _, l := range layers {
		if !l.ContinuesBlock {
			pl.blocks++
		}
	}
	return pl
}

func (pl *planner) requestedStages() int { return min(cmp.Or(pl.Stages, len(pl.ranks)), pl.blocks) }

// plan returns the best plan with the given number of stages, or nil if none fits.
func (pl *planner) plan(stages int, tolerance cutTolerance) (best *Plan) {
	// The batch size depends on the cuts, and the cuts depend a little on the batch size.
	// So cut first as if no tile were part-filled, then choose the size, and cut again.
	first := &Plan{Stages: stages, MergeBefore: pl.time.mergeBefore}
	first.Spans = pl.cut(pl.ranks, stages, minimal, rough, func(r *Rank, layer int) float64 { return pl.time.seconds(layer, &r.Rates, 0) })
	if first.Spans == nil {
		return nil
	}
	wanted := sizing{batch: first.chooseBatch(pl.time, pl.ranks, pl.Options), threads: 1}
	tileRows := 1 // of one thread
	for copyRanks := range slices.Chunk(pl.ranks[:len(first.Spans)], stages) {
		// A stage needs a batch for each job that it runs at once, and one more waiting.
		// A further batch at each cut absorbs small differences in the stages' speeds.
		inFlight := stages - 1
		for _, r := range copyRanks {
			inFlight += r.Depth + 1
			wanted.threads, tileRows = max(wanted.threads, r.Footprint.Threads), max(tileRows, r.withThreads(1).TileRows)
		}
		wanted.inFlight = max(wanted.inFlight, inFlight)
	}

	// The first sizing that fits may force uneven cuts, so the next few are tried too.
	const compared = 4
	found := 0
	for _, size := range wanted.fallbacks(stages, tileRows) {
		p := pl.planSizing(stages, size, tolerance)
		if p == nil {
			continue
		}
		if best == nil || p.Forecast.Seconds() < best.Forecast.Seconds() {
			best = p
		}
		if found++; found == compared || tolerance == rough || pl.Batch > 0 || pl.memoryIsAmple(stages, size) {
			break
		}
	}
	return best
}

// fallbacks returns the sizing itself, and then ones that need less and less memory.
// It lowers first what costs the least time: the batch, down to a tile for each thread;
// the threads; the batches in flight, down to stages+1; the batch, down to one row; and
// last the batches in flight, down to one.
func (size sizing) fallbacks(stages, tileRows int) []sizing {
	sizes := []sizing{size}
	lower := func(n *int, least, step int) {
		for *n > least {
			*n = max(*n/2/step*step, least)
			sizes = append(sizes, size)
		}
	}
	for {
		if lower(&size.batch, size.threads*tileRows, size.threads*tileRows); size.threads == 1 {
			break
		}
		lower(&size.threads, size.threads/2, 1)
	}
	lower(&size.inFlight, stages+1, 1)
	lower(&size.batch, 1, 1)
	lower(&size.inFlight, 1, 1)
	return sizes
}

// memoryIsAmple reports whether every rank could hold any stage, so that memory does
// not constrain the cuts.
func (pl *planner) memoryIsAmple(stages int, size sizing) bool {
	all := pl.memory.all()
	later := Span{min(stages-1, 1), all.End}
	return !slices.ContainsFunc(pl.ranks, func(r Rank) bool { return !pl.canHold(&r, all, stages, size) || !pl.canHold(&r, later, stages, size) })
}

// canHold reports whether a rank's budget has room for the layers s as its stage.
func (pl *planner) canHold(r *Rank, s Span, stages int, size sizing) bool {
	return pl.memory.need(r, s, size, len(pl.ranks)/stages) <= float64(r.Budget.Room())
}

// planSizing returns the plan with the given sizing, or nil if that doesn't fit.
func (pl *planner) planSizing(stages int, size sizing, tolerance cutTolerance) *Plan {
	ranks := slices.Clone(pl.ranks)
	for i, r := range ranks {
		ranks[i] = r.withThreads(size.threads)
	}
	p := &Plan{Stages: stages, MergeBefore: pl.time.mergeBefore, Batch: size.batch, InFlight: size.inFlight, QueuedBatches: min(size.inFlight, maxQueued)}
	p.Spans = pl.cut(ranks, stages, size, tolerance, func(r *Rank, layer int) float64 { return pl.time.seconds(layer, &r.Rates, padding(r, size.batch)) })
	if p.Spans == nil {
		return nil
	}
	for i, s := range p.Spans {
		// The sizing's threads fit on every rank. A rank with room for more keeps them.
		r, own := &pl.ranks[i], size
		for own.threads = r.Footprint.Threads; !pl.canHold(r, s, stages, own); {
			own.threads--
		}
		ranks[i], p.Threads = r.withThreads(own.threads), append(p.Threads, own.threads)
		spare := float64(r.Budget.Room()) - pl.memory.need(r, s, own, p.Copies())
		// A run with few inputs has fewer and smaller batches in flight, so it reports less memory.
		inputs := pl.time.sample.Inputs
		if inputs > 0 {
			own.batch = min(own.batch, inputs)
			own.threads = min(own.threads, inputs)
			own.inFlight = min(own.inFlight, (inputs+own.batch-1)/own.batch)
		}
		inputBytes, _ := pl.memory.inputOutputBytes(inputs)
		need, bySource := pl.memory.withCopies(r, s, own, p.Copies(), spare)
		p.Memory, p.BySource = append(p.Memory, r.Budget.Expected(int64(inputBytes))+int64(need)), append(p.BySource, bySource)
	}
	p.Forecast = pl.time.forecast(p, ranks)
	return p
}

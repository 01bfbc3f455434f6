package bench

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/stat"
)

// summarise fills in a row from this rank's timing, and from the other ranks' if they count.
func (r *run) summarise(ctx context.Context, row *Row, b *benchmark, l loop, t timing) error {
	convert := func(microseconds float64) float64 { return microseconds }
	switch {
	case b.hasMessageRate(): // as in OSU: all the pairs' messages, over the senders' average time
		all, err := r.fromEachRank(ctx, t.mean)
		if err != nil {
			return err
		}
		pairs := r.pairs(r.ranks)
		t.mean = stat.Mean(all[:pairs], nil)
		row.Rate = new(float64(pairs*r.Window) / t.mean * 1e6)
		convert = func(microseconds float64) float64 { return float64(pairs*r.Window*row.Bytes) / microseconds }
	case b.style == stream:
		convert = func(microseconds float64) float64 { return float64(l.bytes) / microseconds }
	case b.style == pingPong:
		convert = func(microseconds float64) float64 { return microseconds / 2 }
	}
	r.summariseOwn(row, t, convert)
	if b.onEveryRank() {
		if err := r.averageOverRanks(ctx, row); err != nil {
			return err
		}
	}
	row.P50, row.P90, row.P99 = row.Tail.at(50), row.Tail.at(90), row.Tail.at(99)
	if b.bus != nil {
		array := row.Bytes
		if b.spread {
			array *= r.ranks
		}
		row.AlgBW = new(float64(array) / row.Average / 1e3)
		row.BusBW = new(*row.AlgBW * b.bus(float64(r.ranks)))
	}
	return nil
}

// summariseOwn fills in a row from one rank's iterations, in the unit that convert gives.
func (r *run) summariseOwn(row *Row, t timing, convert func(microseconds float64) float64) {
	row.Average = convert(t.mean)
	slices.Sort(t.each)
	if r.Full {
		fastest, slowest := convert(t.each[0]), convert(t.each[len(t.each)-1])
		row.Min, row.Max = new(min(fastest, slowest)), new(max(fastest, slowest))
	}
	if percentiles := r.percentiles(); percentiles != nil {
		tail := Percentiles{}
		for _, p := range percentiles {
			tail[p] = convert(stat.Quantile(float64(p)/100, stat.Empirical, t.each, nil))
		}
		row.Tail = &tail
	}
}

// averageOverRanks replaces each figure by its average, and the least and the greatest by those of the ranks' averages.
func (r *run) averageOverRanks(ctx context.Context, row *Row) error {
	for _, p := range row.Tail.which() {
		all, err := r.fromEachRank(ctx, (*row.Tail)[p])
		if err != nil {
			return err
		}
		(*row.Tail)[p] = stat.Mean(all, nil)
	}
	for _, figure := range []*float64{row.Compute, row.PureComm, &row.Average} {
		if figure == nil {
			continue
		}
		all, err := r.fromEachRank(ctx, *figure)
		if err != nil {
			return err
		}
		*figure = stat.Mean(all, nil)
		if r.Full && figure == &row.Average {
			row.Min, row.Max = new(slices.Min(all)), new(slices.Max(all))
		}
	}
	return nil
}

func (r *run) fromEachRank(ctx context.Context, figure float64) ([]float64, error) {
	all := make([]float64, r.ranks)
	return all, r.layer.allgather(ctx, []float64{figure}, all)
}

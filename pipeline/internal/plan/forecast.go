package plan

import "github.com/millrace-hpc/millrace/internal/topology"

// A Forecast divides a run's predicted time, in seconds, by cause. If the number of
// inputs is unknown, it is the time for one row of an endless stream.
type Forecast struct {
	// Load is the longest that a rank takes to load its layers.
	Load float64
	// Kernels, Padding and Handover are an average rank's time on live rows, on the
	// empty rows of part-filled tiles, and on sending and receiving batches.
	Kernels, Padding, Handover float64
	// Waiting is how long an average rank waits for a slower stage, or for a free core.
	Waiting float64
	// Fill is how long a rank is idle while the pipeline fills and drains.
	Fill float64
}

// Seconds returns the whole time.
func (f Forecast) Seconds() float64 {
	return f.Load + f.Kernels + f.Padding + f.Handover + f.Waiting + f.Fill
}

// forecast predicts a plan's time. The ranks must already be limited to the plan's threads.
func (m *timeModel) forecast(p *Plan, ranks []Rank) (f Forecast) {
	batch := float64(p.Batch)
	var rate float64 // inputs a second, summed over the copies
	coreSeconds := map[topology.Site]float64{}
	for head := 0; head < len(p.Spans); head += p.Stages {
		// These are seconds for each input that this copy takes.
		var sum Forecast
		var slowest float64
		times := make([]float64, p.Stages)
		for i, s := range p.Spans[head : head+p.Stages] {
			r, before, load := &ranks[head+i], sum.Seconds(), 0.0
			for layer := s.First; layer < s.End; layer++ {
				kernels := m.seconds(layer, &r.Rates, 0)
				sum.Kernels, sum.Padding = sum.Kernels+kernels, sum.Padding+m.seconds(layer, &r.Rates, padding(r, p.Batch))-kernels
				load += m.layers[layer].LoadSeconds
			}
			sum.Handover += m.handovers(ranks, head+i, s) + r.perBatch()/batch
			times[i] = sum.Seconds() - before
			slowest, f.Load = max(slowest, times[i]), max(f.Load, load)
		}
		// Each copy takes inputs as fast as its slowest stage does.
		rate += 1 / slowest
		f.Kernels, f.Padding, f.Handover = f.Kernels+sum.Kernels/slowest, f.Padding+sum.Padding/slowest, f.Handover+sum.Handover/slowest
		for i, seconds := range times {
			r := &ranks[head+i]
			coreSeconds[r.Site] += seconds / slowest * float64(r.Footprint.Threads)
		}
		fill := sum.Seconds() - slowest
		if p.Copies() > 1 {
			fill += slowest / 2 // on average, the copies finish half a batch apart
		}
		f.Fill = max(f.Fill, fill*min(batch, float64(m.sample.Inputs)))
	}

	steady, oversubscription := float64(max(m.sample.Inputs, 1))/rate, 1.0
	for site, busy := range coreSeconds {
		oversubscription = max(oversubscription, busy/max(site.Cores, 1))
	}
	each := steady / float64(len(ranks))
	f.Kernels, f.Padding, f.Handover = f.Kernels*each, f.Padding*each, f.Handover*each
	f.Waiting = max(steady*oversubscription-f.Kernels-f.Padding-f.Handover, 0)
	if m.sample.Inputs == 0 {
		f.Load = 0
	}
	return f
}

// padding returns the empty rows that a device computes for each input. On average,
// the last tile of a batch is half empty.
func padding(r *Rank, batch int) float64 { return float64(r.TileRows) / 2 / float64(batch) }

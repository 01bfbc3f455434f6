package pipeline

import "math"

const (
	// batchSeconds bounds a stage's time on one batch, so that progress shows
	// and a run can stop soon when asked to.
	batchSeconds = 4
	// batchBytes bounds a batch in host memory where tiles have 16 rows. Wider
	// devices come with more memory, and are allowed more.
	batchBytes = 16 << 20
	// packetSeconds is what a batch of any size costs a stage, mostly in waking threads.
	packetSeconds = 200e-6
	// fullTiles is how many tiles make a job in which a part-filled one hardly matters.
	fullTiles = 64
)

// chooseBatch weighs two losses. Each batch is handed over and ends in a
// part-filled tile, which favours large batches. Ranks idle while the pipeline
// fills and drains, which favours small ones.
func (p *plan) chooseBatch(m *model, members []member, w wishes) int {
	rows, tileRows := math.Inf(1), 0
	var thinness, meanThinness, slowest float64
	for rank, s := range p.Spans {
		member := &members[rank]
		var seconds, perLiveRow float64
		for layer := s.First; layer < s.End; layer++ {
			cost := m.seconds(layer, member.Rates, 0)
			seconds, perLiveRow = seconds+cost, perLiveRow+cost/m.live[layer]
		}
		// A tile's worth of rows in this stage costs as much as this many inputs.
		thin := float64(member.TileRows) * perLiveRow / seconds
		thinness, meanThinness = max(thinness, thin), meanThinness+thin/float64(len(p.Spans))
		slowest, tileRows = max(slowest, seconds), max(tileRows, member.TileRows)
		rows = min(rows, float64(member.BatchRows)/m.live[s.First])
	}

	rows = min(rows, fullTiles*thinness, max(batchSeconds/slowest, 4*thinness))
	if ranks := len(p.Spans); ranks > 1 && m.sample.Inputs > 0 {
		// Each batch wastes the time of this many inputs.
		waste := meanThinness/2 + packetSeconds/slowest
		// The sum of waste/rows and (ranks-1)·rows/inputs is least here.
		rows = min(rows, math.Sqrt(waste*float64(m.sample.Inputs)/float64(ranks-1)))
	}
	budget := batchBytes * math.Sqrt(max(float64(tileRows)/16, 1))
	rows = min(rows, budget/(p.heldValues(m, w)*float64(w.elementBytes)))
	// An even number of tiles suits devices that are fastest on pairs of them.
	return max(int(rows)/tileRows&^1, 1) * tileRows
}

// heldValues returns the most numbers for each input row that a batch holds in
// host memory at any point.
func (p *plan) heldValues(m *model, w wishes) float64 {
	// The sample may mislead, so never count on more than this many rows dying.
	const leastLive = 1.0 / 32
	dense := func(layer, width int) float64 { return max(m.live[layer], leastLive) * float64(width) }

	held := 1.0
	if p.copies() > 1 {
		held = 2 * m.entries()
	}
	for _, s := range p.Spans {
		if s.First > 0 {
			held = max(held, dense(s.First, m.layers[s.First-1].Neurons))
		}
	}
	for _, layer := range p.Checks {
		held = max(held, dense(layer, m.layers[layer-1].Neurons))
	}
	if last := len(m.layers); w.values {
		held = max(held, dense(last, m.layers[last-1].Out))
	}
	return held
}

package plan

import (
	"math"

	"github.com/millrace-hpc/millrace/internal/topology"
)

const (
	// batchSeconds bounds a stage's time on one batch, so that progress shows
	// and a run can stop soon when asked to.
	batchSeconds = 4
	// batchBytes bounds a batch in host memory where tiles have 16 rows. Wider
	// devices come with more memory, and are allowed more.
	batchBytes = 16 << 20
	// packetSeconds is what a batch of any size costs a stage, mostly in waking threads.
	packetSeconds = 200e-6
	// askedBatches is how many times batchBytes a batch may take if the user chose its size.
	// It is copied several times on its way, and a larger one is no faster, so that
	// is lowered to batchBytes.
	askedBatches = 4
	// FullTiles is how many tiles make a job in which a part-filled one hardly matters.
	FullTiles = 64
)

// chooseBatch weighs two losses. Each batch is handed over and ends in a
// part-filled tile, which favours large batches. Ranks idle while the pipeline
// fills and drains, which favours small ones.
// A size that the user chose is only kept within reason.
func (p *Plan) chooseBatch(m *model, ranks []Rank, o Options) int {
	rows, tileRows, ownRows := math.Inf(1), 0, 0
	var inputsPerTile, meanInputsPerTile, slowest float64
	for rank, s := range p.Spans {
		device := &ranks[rank]
		var seconds, perLiveRow float64
		for layer := s.First; layer < s.End; layer++ {
			cost := m.seconds(layer, device.Rates, 0)
			seconds, perLiveRow = seconds+cost, perLiveRow+cost/m.live[layer]
		}
		// One full tile costs this stage as much as this many inputs do. It is more than
		// TileRows when rows die: if one in ten gets here, a tile stands for ten times as many.
		perTile := float64(device.TileRows) * perLiveRow / seconds
		inputsPerTile, meanInputsPerTile = max(inputsPerTile, perTile), meanInputsPerTile+perTile/float64(len(p.Spans))
		slowest, tileRows = max(slowest, seconds), max(tileRows, device.TileRows)
		rows = min(rows, float64(device.BatchRows)/m.live[s.First])
		if device.Footprint.Threads == 0 {
			ownRows = max(ownRows, device.BatchRows)
		}
	}

	budget := batchBytes * math.Sqrt(max(float64(tileRows)/16, 1))
	mostRows := budget / (p.heldValues(m, o) * float64(o.ElementBytes))
	rows = min(rows, FullTiles*inputsPerTile, max(batchSeconds/slowest, 4*inputsPerTile))
	if busy := len(p.Spans); busy > 1 && m.sample.Inputs > 0 {
		// Each batch wastes half a tile and a hand-over: the time of this many inputs.
		waste := meanInputsPerTile/2 + packetSeconds/slowest
		// Of the whole run, batches waste the fraction waste/rows, and filling the
		// pipeline (busy-1)·rows/inputs. The sum of the two is least at this size.
		rows = min(rows, math.Sqrt(waste*float64(m.sample.Inputs)/float64(busy-1)))
	}
	rows = min(rows, mostRows/crowding(ranks[:len(p.Spans)]))
	// An even number of tiles suits devices that are fastest on pairs of them.
	best := max(int(rows)/tileRows&^1, 1) * tileRows
	if o.Batch == 0 {
		return best
	}

	mostRows = min(mostRows, budget/(2*m.entries()*float64(o.ElementBytes)+rowBytes))
	// A device with memory of its own says itself what it can use.
	within := func(rows float64) int { return max(max(int(rows)/tileRows, FullTiles)*tileRows, ownRows, best) }
	if o.Batch <= within(askedBatches*mostRows) {
		return o.Batch
	}
	return within(mostRows)
}

// crowding returns how many ranks share a core where most do, or 1. They share its batchBytes too.
func crowding(ranks []Rank) float64 {
	most, on := 1.0, map[topology.Site]float64{}
	for _, r := range ranks {
		on[r.Site]++
		most = max(most, on[r.Site]/max(r.Cores, 1))
	}
	return most
}

// heldValues returns the most numbers for each input row that a batch holds in
// host memory at any point.
func (p *Plan) heldValues(m *model, o Options) float64 {
	// The sample may mislead, so never count on more than this many rows dying.
	const leastLive = 1.0 / 32
	dense := func(layer, width int) float64 { return max(m.live[layer], leastLive) * float64(width) }

	held := 1.0
	if p.Copies() > 1 {
		held = 2 * m.entries()
	}
	for _, s := range p.Spans {
		if s.First > 0 {
			held = max(held, dense(s.First, m.layers[s.First-1].Neurons))
		}
	}
	for _, layer := range p.MergeBefore {
		held = max(held, dense(layer, m.layers[layer-1].Neurons))
	}
	if last := len(m.layers); o.Values {
		held = max(held, dense(last, m.layers[last-1].Out))
	}
	return held
}

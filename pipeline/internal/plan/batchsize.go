package plan

import (
	"math"

	"github.com/millrace-hpc/millrace/internal/topology"
)

const (
	// maxBatchSeconds bounds a stage's time on one batch, so that progress is reported
	// often and a run can stop soon after it is asked to.
	maxBatchSeconds = 4
	// maxBatchBytes bounds a batch's host memory on a device whose tiles have 16 rows.
	// Devices with larger tiles come with more memory, so their bound is higher.
	maxBatchBytes = 16 << 20
	// userBatchFactor is how many times maxBatchBytes a batch may take if the user chose its
	// size. A batch is copied several times on its way, and a larger one is no faster. So a
	// size beyond this limit is lowered to fit maxBatchBytes.
	userBatchFactor = 4
	// EfficientJobTiles is the number of tiles in a job at which one part-filled tile hardly matters.
	EfficientJobTiles = 64
)

// chooseBatch returns the batch size, which balances two losses. Each batch costs a
// handover and ends in a part-filled tile, which favours large batches. Ranks are idle
// while the pipeline fills and drains, which favours small ones.
// If the user chose a size, chooseBatch returns that, unless it is far too large.
func (p *Plan) chooseBatch(m *timeModel, ranks []Rank, o Options) int {
	rows, tileRows, gpuRows := math.Inf(1), 0, 0
	var inputsPerTile, meanInputsPerTile, slowest, perBatch float64
	for rank, s := range p.Spans {
		device := &ranks[rank]
		var seconds, perLiveRow float64
		for layer := s.First; layer < s.End; layer++ {
			cost := m.seconds(layer, &device.Rates, 0)
			seconds, perLiveRow = seconds+cost, perLiveRow+cost/m.live[layer]
		}
		// perTile is how many inputs it takes to fill one tile at this stage. That is more than
		// TileRows when rows die: if one row in ten gets here, it takes ten times as many.
		perTile := float64(device.TileRows) * perLiveRow / seconds
		inputsPerTile, meanInputsPerTile = max(inputsPerTile, perTile), meanInputsPerTile+perTile/float64(len(p.Spans))
		slowest, tileRows = max(slowest, seconds), max(tileRows, device.TileRows)
		perBatch = max(perBatch, device.perBatch())
		rows = min(rows, float64(device.MaxJobRows)/m.live[s.First])
		if device.Footprint.Threads == 0 {
			gpuRows = max(gpuRows, device.MaxJobRows)
		}
	}

	budget := maxBatchBytes * math.Sqrt(max(float64(tileRows)/16, 1))
	maxRows := budget / (p.heldValues(m, o) * float64(o.ElementBytes))
	rows = min(rows, EfficientJobTiles*inputsPerTile, max(maxBatchSeconds/slowest, 4*inputsPerTile))
	if busy := len(p.Spans); busy > 1 && m.sample.Inputs > 0 {
		// Each batch wastes half a tile and its fixed cost. waste is that time, counted in inputs.
		waste := meanInputsPerTile/2 + perBatch/slowest
		// So batches waste the fraction waste/rows of the run, and filling the pipeline
		// wastes (busy-1)·rows/inputs. This size minimizes their sum.
		rows = min(rows, math.Sqrt(waste*float64(m.sample.Inputs)/float64(busy-1)))
	}
	rows = min(rows, maxRows/oversubscription(ranks[:len(p.Spans)]))
	// An even number of tiles suits devices that are fastest on pairs of them.
	best := max(int(rows)/tileRows&^1, 1) * tileRows
	if o.Batch == 0 {
		return best
	}

	maxRows = min(maxRows, budget/(2*m.entries()*float64(o.ElementBytes)+rowBytes))
	// The user's size is never lowered below EfficientJobTiles tiles, below what a GPU says that
	// it can use, or below the plan's own choice.
	within := func(rows float64) int { return max(max(int(rows)/tileRows, EfficientJobTiles)*tileRows, gpuRows, best) }
	if o.Batch <= within(userBatchFactor*maxRows) {
		return o.Batch
	}
	return within(maxRows)
}

// oversubscription returns the ranks for each core on the most crowded host, and at
// least 1. Ranks that share a core also divide maxBatchBytes among them.
func oversubscription(ranks []Rank) float64 {
	most, on := 1.0, map[topology.Site]float64{}
	for _, r := range ranks {
		on[r.Site]++
		most = max(most, on[r.Site]/max(r.Cores, 1))
	}
	return most
}

// heldValues returns the most numbers that a batch holds in host memory for each of its
// input rows, at any point on its way through the pipeline.
func (p *Plan) heldValues(m *timeModel, o Options) float64 {
	// The sample may mislead, so assume that at least this fraction of the rows stays live.
	const minLive = 1.0 / 32
	dense := func(layer, width int) float64 { return max(m.live[layer], minLive) * float64(width) }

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
	if last := len(m.layers); o.ReturnsActivations {
		held = max(held, dense(last, m.layers[last-1].Out))
	}
	return held
}

package plan

import "math"

// What a layer costs besides its edges. The unit is the time of one edge in the gather kernel.
const (
	neuronEdges = 2  // bias, clamp and store
	passEdges   = 5  // one pass of a step such as a LayerNorm over one activation
	entryEdges  = 16 // placing one non-zero of an input
	packEdges   = 4  // taking one activation along when live rows are packed
	mergeEdges  = 64 // taking one activation to the host and back, to look for identical rows
)

// handOverSeconds is what one activation costs each of the two stages between
// which it passes: a transposition, and copies that miss the cache.
const handOverSeconds = 1.5e-9

// A model predicts how long layers take for an average input row.
type model struct {
	sample Sample
	layers []Layer
	// Per input row, live[i] rows enter layer i, and computed[i] are left once
	// identical rows are merged. Each has one more entry, for the network's output.
	live, computed []float64
	// mostLive[i] is the greatest share of the rows in flight that may enter layer i.
	mostLive []float64
	// mergeBefore lists the layers before which it pays to merge identical rows.
	mergeBefore []int
}

func newModel(s Sample, layers []Layer, counts []LiveCount) *model {
	m := &model{sample: s, layers: layers, live: []float64{1}, computed: []float64{1}, mostLive: []float64{1}}
	edgesLeft := 0
	for _, l := range layers {
		edgesLeft += l.BlockEdges + l.GatherEdges
	}
	kept := 1.0 // the share of live rows that the merges so far leave
	for i, c := range counts {
		// One imagined survivor keeps a small sample from predicting no work.
		live := float64(c.Live+1) / float64(s.Rows+1)
		distinct := float64(c.Distinct+1) / float64(c.Live+1)
		edgesLeft -= layers[i].BlockEdges + layers[i].GatherEdges
		// Merge here if a quarter of the rows would go, and save more than the search costs.
		joined := i+1 < len(layers) && layers[i+1].Joined
		if !joined && distinct < 0.75*kept && (kept-distinct)*float64(edgesLeft) > kept*mergeEdges*float64(layers[i].Neurons) {
			m.mergeBefore, kept = append(m.mergeBefore, i+1), distinct
		}
		m.live, m.computed = append(m.live, live), append(m.computed, live*kept)
		m.mostLive = append(m.mostLive, c.mostLive(s))
	}
	return m
}

// entries returns the non-zeros in an average input row.
func (m *model) entries() float64 {
	if m.sample.Rows == 0 {
		return float64(m.layers[0].In)
	}
	return float64(m.sample.Entries) / float64(m.sample.Rows)
}

// seconds returns a layer's cost for one input row. padding is the number of empty
// rows, in part-filled tiles, that the device computes along with that row.
func (m *model) seconds(layer int, r Rates, padding float64) float64 {
	l := &m.layers[layer]
	gathered := float64(l.GatherEdges + neuronEdges*l.Neurons + passEdges*l.Passes)
	// Tiles in which rows die are packed. If a quarter die, that is nearly all tiles.
	dying := max(1-m.live[layer+1]/m.live[layer], 0)
	gathered += packEdges * float64(l.Neurons) * min(4*dying, 1)
	if layer == 0 {
		gathered += entryEdges * m.entries()
	}
	return (m.computed[layer] + padding) * (float64(l.BlockEdges)*r.Block + gathered*r.Gather)
}

// handOver returns the cost, to each side, of a cut before a layer. It is infinite inside a residual block.
func (m *model) handOver(layer int) float64 {
	if layer == 0 || layer == len(m.layers) {
		return 0
	}
	if m.layers[layer].Joined {
		return math.Inf(1)
	}
	return m.live[layer] * float64(m.layers[layer-1].Neurons) * handOverSeconds
}

package plan

// These are a layer's costs besides its edges. Each is a multiple of the time that the
// gather kernel takes for one edge.
const (
	neuronEdges = 2  // adding one neuron's bias, clamping and storing it
	visitEdges  = 5  // one pass of a step such as a LayerNorm over one activation
	entryEdges  = 16 // writing one non-zero of an input into a tile
	packEdges   = 4  // moving one activation, when live rows are packed into fewer tiles
	mergeEdges  = 64 // copying one activation to the host and back, to look for identical rows
)

// handoverSeconds is what it costs each of two stages to pass one activation between
// them. The time goes to a transposition, and to copies that miss the cache.
const handoverSeconds = 1.5e-9

// A timeModel predicts how long layers take for an average input row.
type timeModel struct {
	sample Sample
	layers []Layer
	// live[i] is the fraction of the input rows that enter layer i. computed[i] is the
	// fraction that is left to compute once identical rows are merged. Both slices have
	// a last entry for the network's output.
	live, computed []float64
	// maxLive[i] is an upper estimate of the fraction of the rows in flight that enter layer i.
	maxLive []float64
	// mergeBefore lists the layers before which it pays to merge identical rows.
	mergeBefore []int
}

func newTimeModel(s Sample, layers []Layer, counts []LiveCount) *timeModel {
	m := &timeModel{sample: s, layers: layers, live: []float64{1}, computed: []float64{1}, maxLive: []float64{1}}
	edgesLeft := 0
	for _, l := range layers {
		edgesLeft += l.BlockEdges + l.GatherEdges
	}
	kept := 1.0 // the fraction of the live rows that remains after the merges so far
	for i, c := range counts {
		// Adding one live row keeps a small sample from predicting no work at all.
		live := float64(c.Live+1) / float64(s.Rows+1)
		distinct := float64(c.Distinct+1) / float64(c.Live+1)
		edgesLeft -= layers[i].BlockEdges + layers[i].GatherEdges
		// Merge here if that removes over a quarter of the rows, and saves more than the search costs.
		joined := i+1 < len(layers) && layers[i+1].ContinuesBlock
		if !joined && distinct < 0.75*kept && (kept-distinct)*float64(edgesLeft) > kept*mergeEdges*float64(layers[i].Neurons) {
			m.mergeBefore, kept = append(m.mergeBefore, i+1), distinct
		}
		m.live, m.computed = append(m.live, live), append(m.computed, live*kept)
		m.maxLive = append(m.maxLive, c.maxLive(s))
	}
	return m
}

// entries returns the non-zeros in an average input row.
func (m *timeModel) entries() float64 {
	if m.sample.Rows == 0 {
		return float64(m.layers[0].In)
	}
	return float64(m.sample.Entries) / float64(m.sample.Rows)
}

// seconds returns a layer's time for an average input row. padding is how many empty
// rows of part-filled tiles the device computes for each input row.
func (m *timeModel) seconds(layer int, r Rates, padding float64) float64 {
	l := &m.layers[layer]
	gathered := float64(l.GatherEdges + neuronEdges*l.Neurons + visitEdges*l.ActivationVisits)
	// A tile is packed if any of its rows die. Once a quarter of the rows die, nearly every tile is.
	dying := max(1-m.live[layer+1]/m.live[layer], 0)
	gathered += packEdges * float64(l.Neurons) * min(4*dying, 1)
	if layer == 0 {
		gathered += entryEdges * m.entries()
	}
	return (m.computed[layer] + padding) * (float64(l.BlockEdges)*r.Block + gathered*r.Gather)
}

// handover returns the seconds for each input row that a cut before a layer costs the stage on either side.
func (m *timeModel) handover(layer int) float64 {
	if layer == 0 || layer == len(m.layers) {
		return 0
	}
	return m.live[layer] * float64(m.layers[layer-1].Neurons) * handoverSeconds
}

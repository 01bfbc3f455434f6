package plan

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
	// set[i] is the fraction of the activations that enter layer i and are not zero.
	set []float64
	// mergeBefore lists the layers before which it pays to merge identical rows.
	mergeBefore []int
	// timedAs has, for each layer, the shape of each kernel whose rate it takes.
	timedAs []struct{ block, gather int }
}

// newTimeModel takes the rates by which to decide where rows are merged, which is the same on all ranks.
func newTimeModel(s Sample, layers []Layer, counts []LiveCount, r *Rates) *timeModel {
	m := &timeModel{sample: s, layers: layers, live: []float64{1}, computed: []float64{1}, maxLive: []float64{1}}
	m.set = []float64{m.entries() / float64(layers[0].In)}
	for _, c := range counts {
		m.set = append(m.set, 1-c.Zeros)
	}
	block, gather := Shapes(layers)
	secondsLeft := 0.0
	for i, l := range layers {
		m.timedAs = append(m.timedAs, struct{ block, gather int }{nearest(block, l.shape(l.BlockEdges)), nearest(gather, l.shape(l.GatherEdges))})
		secondsLeft += m.rowSeconds(i, r)
	}
	kept := 1.0 // the fraction of the live rows that remains after the merges so far
	for i, c := range counts {
		// Adding one live row keeps a small sample from predicting no work at all.
		live := float64(c.Live+1) / float64(s.Rows+1)
		distinct := float64(c.Distinct+1) / float64(c.Live+1)
		secondsLeft -= m.rowSeconds(i, r)
		// Merge here if that removes over a quarter of the rows, and saves more than the search costs.
		joined := i+1 < len(layers) && layers[i+1].ContinuesBlock
		if !joined && distinct < 0.75*kept && (kept-distinct)*secondsLeft > kept*(r.ToHost+r.FromHost)*float64(layers[i].Neurons) {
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

// rowSeconds returns a layer's time for one row that reaches it. The rates for edges include
// their neurons' cost, which is all that is left in a layer that has hardly any edges.
func (m *timeModel) rowSeconds(layer int, r *Rates) float64 {
	l, as := &m.layers[layer], m.timedAs[layer]
	edges := float64(l.BlockEdges)*r.Block[as.block] + float64(l.GatherEdges)*r.Gather[as.gather]
	if r.SkipsZeros {
		edges *= min(1-l.RowKernel.Saving+l.RowKernel.Cost*m.set[layer], 1)
	}
	return max(edges, float64(l.Neurons)*r.Move) + float64(l.ActivationVisits)*r.Visit
}

// seconds returns a layer's time for an average input row. padding is how many empty
// rows of part-filled tiles the device computes for each input row.
func (m *timeModel) seconds(layer int, r *Rates, padding float64) float64 {
	// A tile is packed if any of its rows die. Once a quarter of the rows die, nearly every tile is.
	dying := max(1-m.live[layer+1]/m.live[layer], 0)
	perRow := m.rowSeconds(layer, r) + r.Move*float64(m.layers[layer].Neurons)*min(4*dying, 1)
	if layer == 0 {
		perRow += r.Entry * m.entries()
	}
	return (m.computed[layer] + padding) * perRow
}

// spanSeconds returns the time of some layers for an average input row, in full tiles.
func (m *timeModel) spanSeconds(s Span, r *Rates) (seconds float64) {
	for layer := s.First; layer < s.End; layer++ {
		seconds += m.seconds(layer, r, 0)
	}
	return seconds
}

// handover returns the seconds for each input row that a cut before a layer costs each of its
// two stages, of which ranks[after] has the second.
func (m *timeModel) handover(ranks []Rank, after, layer int) float64 {
	if layer == 0 || layer == len(m.layers) || after == 0 {
		return 0
	}
	return m.live[layer] * float64(m.layers[layer-1].Neurons) * ranks[after-1].Handover.Activation
}

// handovers returns the seconds for each input row that a rank spends at the two ends of its stage.
func (m *timeModel) handovers(ranks []Rank, rank int, s Span) float64 {
	return m.handover(ranks, rank, s.First) + m.handover(ranks, rank+1, s.End)
}

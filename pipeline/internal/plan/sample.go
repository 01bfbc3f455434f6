package plan

const maxSampleRows = 1024

// Until there is a plan, half of a rank's available memory is for layers, a quarter for tiles,
// and a quarter for the sample's rows. Reading layers needs no part of its own, since none is
// read while the sample runs.

// SampleLayerBytes returns how many bytes of layers a rank may hold while the sample runs.
func (r *Rank) SampleLayerBytes() float64 { return float64(r.Budget.Room())/2 + r.Footprint.Own }

// SampleCopyBytes returns what is left of that for the row kernel's copies of weights, beside some layers.
// It is always enough for a copy that takes less than the tiles for the inputs would.
func (r *Rank) SampleCopyBytes(held []Layer) float64 {
	left := r.SampleLayerBytes()
	for i := range held {
		left -= held[i].Bytes(r.Footprint)
	}
	const mostTiles = 4
	if first := &held[0]; float64(first.RowKernel.InputBytes) < mostTiles*r.Footprint.Tile*float64(first.In) {
		return max(left, float64(first.RowKernel.InputBytes)*r.Footprint.BySource)
	}
	return left
}

// SampleThreads returns how many threads a rank has memory for, as it runs the sample through the given layers.
func (r *Rank) SampleThreads(layers []Layer, o Options) int {
	m := newMemoryModel(layers, nil, o)
	room := float64(r.Budget.Room()) / 4
	return min(max(int(room/max(m.tileBytes(r.Footprint, m.all(), maxSampleRows, m.widths), 1)), 1), r.Footprint.Threads)
}

// SampleRows returns how many rows to draw from the inputs as the sample.
func SampleRows(inputs int, layers []Layer, ranks []Rank, o Options) int {
	const (
		oneIn    = 50
		maxBytes = 128 << 20
		// A rank holds the sample this many times over: as received, as its threads finish it, and as sent on.
		copies = 6
	)
	bytes, widest := int64(maxBytes), 1
	for _, r := range ranks {
		bytes = min(bytes, r.Budget.Room()/4/copies)
	}
	if !o.Fold {
		layers = layers[:len(layers)-1] // the last one's activations stay on the device
	}
	for _, l := range layers {
		widest = max(widest, l.Neurons)
	}
	return min(inputs/oneIn, maxSampleRows, int(max(bytes, 0))/(widest*o.ElementBytes))
}

package plan

const maxSampleRows = 1024

// Until there is a plan, half of a rank's available memory is for layers, a quarter for tiles,
// and a quarter for the sample's rows. Reading layers needs no part of its own, since none is
// read while the sample runs.

// SampleLayerBytes returns how many bytes of layers a rank may hold while the sample runs.
func (r *Rank) SampleLayerBytes() float64 { return float64(r.Budget.Room())/2 + r.Footprint.Own }

// SampleThreads returns how many threads a rank has memory for, as it runs the sample through the given layers.
func (r *Rank) SampleThreads(layers []Layer, o Options) int {
	m := newMemoryModel(layers, nil, o)
	room := float64(r.Budget.Room()) / 4
	return min(max(int(room/max(m.tileBytes(r.Footprint, m.all(), maxSampleRows), 1)), 1), r.Footprint.Threads)
}

// SampleRows returns how many rows to draw from the inputs as the sample.
func SampleRows(inputs int, layers []Layer, ranks []Rank, o Options) int {
	const (
		oneIn    = 50
		maxBytes = 128 << 20
		// A rank holds the sample this many times over: as received, as its threads finish it, and as sent on.
		copies = 6
	)
	bytes, widest := int64(maxBytes), 0
	for _, r := range ranks {
		bytes = min(bytes, r.Budget.Room()/4/copies)
	}
	for _, l := range layers {
		widest = max(widest, l.Neurons)
	}
	return min(inputs/oneIn, maxSampleRows, int(max(bytes, 0))/(widest*o.ElementBytes))
}

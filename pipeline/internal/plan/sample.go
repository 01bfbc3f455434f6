package plan

const mostSampleRows = 1024

// Until there is a plan, a rank's room is divided thus: half for layers, and a quarter each for
// the tiles and the rows of the sample. No layer is read while the sample runs.

// SampleLayerBytes returns how much of its layers a rank may hold while the sample is run.
func (r *Rank) SampleLayerBytes() float64 { return float64(r.Budget.Room())/2 + r.Footprint.Own }

// SampleThreads returns on how many threads a rank has room to run the sample through some layers.
func (r *Rank) SampleThreads(layers []Layer, o Options) int {
	m := newMemoryModel(layers, nil, o)
	room := float64(r.Budget.Room()) / 4
	return min(max(int(room/max(m.tiles(r.Footprint, m.all(), mostSampleRows), 1)), 1), r.Footprint.Threads)
}

// SampleRows returns how many of so many inputs to run.
func SampleRows(inputs int, layers []Layer, ranks []Rank, o Options) int {
	const (
		oneIn     = 50
		mostBytes = 128 << 20
		// copies of the sample are held at once: as it comes, as threads finish it, and as it goes.
		copies = 6
	)
	bytes, widest := int64(mostBytes), 0
	for _, r := range ranks {
		bytes = min(bytes, r.Budget.Room()/4/copies)
	}
	for _, l := range layers {
		widest = max(widest, l.Neurons)
	}
	return min(inputs/oneIn, mostSampleRows, int(max(bytes, 0))/(widest*o.ElementBytes))
}

package stage

// A Footprint says how much host memory a device takes, in bytes.
type Footprint struct {
	// Layer is what a loaded layer takes for each byte that package layout says it has on a CPU.
	Layer float64
	// BySource is the same for the copies that a [RowKernel] makes. It is zero for any other device.
	BySource float64
	// Own is how much of the layers the device keeps in memory of its own instead.
	Own float64
	// Threads is how many of the host's threads compute. Each holds a few tiles of rows,
	// which take Tile for each neuron of the widest layer.
	Threads int
	Tile    float64
}

// A Sized device can be fitted to a budget of host memory. Any other is taken to need none.
type Sized interface {
	Footprint() Footprint
	// SetThreads frees what jobs have left behind, and makes a device whose footprint
	// has threads compute on n, which is at most as many as it had at first.
	SetThreads(n int)
}

// A RowKernel is a device that skips the zeros of sparse rows. For that it makes a second copy
// of a layer's weights, listed by source, once such rows have come.
type RowKernel interface {
	// LimitBySource bounds the memory of those copies, for the layers that are loaded now.
	// Earlier layers are served first, and copies that don't fit are dropped.
	LimitBySource(bytes float64)
}

package layout

import "math"

// A CPU's row kernel has a record of each source's edges, in one of two forms.
const (
	// MaskBits is how many output neurons a record covers if it is a mask and its weights.
	MaskBits = 256
	// StepEdges is how many edges the kernel takes at a time from a record that is a list.
	StepEdges = 4
)

// leastSlotSteps is how many instructions multiply and add a slot, with the longest vectors.
const leastSlotSteps = 2

// A BySource describes a second copy of a product's weights, listed by source, which a CPU
// makes for sparse rows. With it the row kernel visits only the edges of a row's non-zeros.
type BySource struct {
	In, Out, Edges int
	// Width is how many consecutive output neurons have weights of their own. It is a power of two.
	Width int
	// Masks says that the records are masks, and not lists.
	Masks bool

	valueBytes int
	tileCycles float64 // of the edges, for a full tile
}

// BySource plans that copy for a CPU whose numbers have valueBytes.
func (m *Matrix) BySource(caches Caches, valueBytes int) BySource {
	const (
		// A mask takes about as long as a list of so many edges.
		leastMaskEdges = 12
		// A list numbers its neurons in 16 bits.
		mostWidth = 1 << 15
		// Lists are narrow so that threads can share them, but each takes some time to begin.
		leastListEdges = 96
		// These are the cycles for one edge of a tile.
		blockCycles, stripCycles, gatherCycles = 1.1, 2, 3.5
	)
	b := BySource{In: m.In, Out: m.Out, Edges: m.Edges(), Width: MaskBits, valueBytes: valueBytes}
	// The starts of the records have 32 bits.
	b.Masks = b.Edges >= leastMaskEdges*b.In*b.pieces() && b.In < math.MaxUint32/(2*MaskBits)
	most := mostWidth
	if m.Banded() {
		most = Band
	}
	for !b.Masks && b.Width < min(b.Out, most) && b.Edges < leastListEdges*b.In*b.pieces() {
		b.Width *= 2
	}

	rest, restCycles := m.RestEdges(), gatherCycles
	if m.Strip(caches) > 0 {
		restCycles = stripCycles
	}
	b.tileCycles = blockCycles*float64(b.Edges-rest) + restCycles*float64(rest)
	return b
}

func (b *BySource) pieces() int { return (b.Out + b.Width - 1) / b.Width }

// paddedOut returns the output neurons, rounded up to whole slots of numbers.
func (b *BySource) paddedOut() int {
	lanes := SlotBytes / b.valueBytes
	return (b.Out + lanes - 1) / lanes * lanes
}

// Bytes returns the most memory that the copy takes.
func (b *BySource) Bytes() int {
	const neuronBytes, startBytes, pieceBytes = 2, 4, 2048
	records := b.In * b.pieces()
	// Each neuron also has a panel's entry, which adds its bias.
	bytes := b.paddedOut()*(10+2*b.valueBytes) + b.pieces()*pieceBytes + records*startBytes
	// While the copy is made, each mask exists twice, and each list has a count.
	if b.Masks {
		return bytes + 2*records*MaskBits/8 + b.Edges*b.valueBytes
	}
	padding := (StepEdges - 1) * min(records, b.Edges)
	return bytes + records*startBytes + (b.Edges+padding)*(b.valueBytes+neuronBytes)
}

// Rows describes the rows of one tile as they reach a product.
type Rows struct {
	// Count is how many there are, and Entries their non-zeros in all.
	Count, Entries int
	// Listed says that they are lists of entries, as sparse inputs are, and not yet in a tile.
	Listed bool
}

// Cycles estimates what the tile's kernels and the row kernel would each take for some rows, on
// a processor that needs so many instructions for a slot. An estimate may be out by a factor of two or three.
func (b *BySource) Cycles(rows Rows, slotSteps int) (byTile, byRow float64) {
	const (
		leastTileShare             = 0.45 // of a full tile's time, for a single row
		storeCycles, clearCycles   = 3, 5 // for a slot
		searchCycles, finishCycles = 8, 14
		moveCycles, findCycles     = 2, 12 // for an entry
		listCycles, listEdgeCycles = 20, 2.2
		maskCycles, maskEdgeCycles = 40, 0.2
		fixedCycles                = 500
	)
	in, out, entries, pieces := float64(b.In), float64(b.Out), float64(rows.Entries), float64(b.pieces())
	slowness := float64(slotSteps) / leastSlotSteps
	share := max(float64(rows.Count*b.valueBytes)/SlotBytes, leastTileShare)
	byTile = (b.tileCycles*share + storeCycles*out) * slowness

	perEntry := pieces*listCycles + float64(b.Edges)/in*listEdgeCycles
	if b.Masks {
		// Without vectors, a mask is no quicker than a list.
		perEntry = min(perEntry, (pieces*maskCycles*slowness+float64(b.Edges)/in*maskEdgeCycles)*float64(b.valueBytes)/4)
	}
	byRow = fixedCycles + entries*perEntry + out*finishCycles*slowness
	if rows.Listed {
		return byTile + clearCycles*in + moveCycles*entries, byRow
	}
	return byTile, byRow + searchCycles*in + findCycles*entries
}

// RelativeTime estimates the row kernel's time for a full tile, as a multiple of the time that
// the tile's kernels take. set is the fraction of the sources that are not zero, and listed is as in [Rows].
func (b *BySource) RelativeTime(set float64, listed bool) float64 {
	lanes := SlotBytes / b.valueBytes
	byTile, _ := b.Cycles(Rows{Count: lanes, Listed: listed}, leastSlotSteps)
	_, byRow := b.Cycles(Rows{Count: lanes, Entries: int(set * float64(lanes*b.In)), Listed: listed}, leastSlotSteps)
	return byRow / byTile
}

// mayPay reports whether the row kernel is likely to be the faster for any rows that
// may come. listed says that the product takes the network's inputs, which may be as sparse as they like.
func (b *BySource) mayPay(listed bool) bool {
	// Activations are seldom sparser than one in 50, but a single row is common.
	byTile, byRow := b.Cycles(Rows{Count: 1, Entries: b.In / 4}, leastSlotSteps)
	return byRow < byTile || b.RelativeTime(1.0/50, false) < 1 || listed && b.RelativeTime(0, true) < 1
}

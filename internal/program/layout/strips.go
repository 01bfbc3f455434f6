package layout

import "slices"

const (
	// SlotBytes is what a CPU's tile of rows holds for each neuron.
	SlotBytes = 128
	// StripUnit divides the number of sources in a strip.
	StripUnit = 32

	// maxStrip keeps the byte offsets within a strip to 16 bits.
	maxStrip = 480
	// leastStripEdges is the mean number of a neuron's edges in a strip at which strips begin to pay.
	leastStripEdges = 6
)

// Strip returns how many sources a CPU should take at a time for the neurons of Rest, or
// zero if it should gather each neuron's sources from wherever they lie.
//
// A strip is consecutive sources that fit in L1. All neurons add their edges from one
// strip before any starts on the next, so each load is cheap, but each sum is stored and
// loaded again once a strip. That pays if a neuron has enough edges in a strip.
func (m *Matrix) Strip(caches Caches) int {
	if len(m.Rest) == 0 {
		return 0
	}
	// The last eighth of L1 is for the weights and the sums, which pass through.
	strip := min(max(caches.L1*7/8/SlotBytes/StripUnit, 1)*StripUnit, maxStrip)
	if m.In > strip && m.RestEdges()*strip < leastStripEdges*len(m.Rest)*m.In {
		return 0
	}
	return strip
}

// TableStride returns how many numbers a CPU should hold for each row of a table, zeros and
// padding included. It returns zero if a list of the edges would take under a third of that memory.
func (m *Matrix) TableStride(valueBytes int) int {
	const indexBytes = 4
	padded := (m.In*valueBytes + SlotBytes - 1) / SlotBytes * SlotBytes
	if 3*m.Edges()*(valueBytes+indexBytes) < m.Out*padded {
		return 0
	}
	return padded / valueBytes
}

// CPUKernels is like Kernels, but tells "strip" from "gather".
func (m *Matrix) CPUKernels(caches Caches) []string {
	names := m.Kernels()
	if m.Strip(caches) > 0 {
		names[slices.Index(names, "gather")] = "strip"
	}
	return names
}

// CPUBytes returns about how much memory a layer takes on a CPU whose numbers have valueBytes.
func CPUBytes(l *Layer, caches Caches, valueBytes int) (bytes int) {
	for _, op := range l.Ops {
		if op.Kind.HasWeights() {
			bytes += op.Weights.cpuBytes(caches, valueBytes)
		}
	}
	return bytes
}

func (m *Matrix) cpuBytes(caches Caches, valueBytes int) int {
	const wide, narrow = 4, 2 // the bytes of an offset in a tile, and in a strip
	if m.Table {
		if stride := m.TableStride(valueBytes); stride > 0 {
			return m.Out * stride * valueBytes
		}
		return m.Edges()*(valueBytes+wide) + 8*m.Out
	}
	rest := m.RestEdges()
	// The neurons of a block's panel share one list of sources.
	bytes := (m.Edges()+m.Out)*valueBytes + ((m.Edges()-rest)/Panel+m.Out)*wide
	if m.Reuse != nil {
		bytes += m.Out * wide
	}
	strip := m.Strip(caches)
	if strip == 0 {
		return bytes + rest*wide
	}
	// Each further strip lists the neurons again, and a quarter as many numbers of steps.
	return bytes + rest*narrow + (m.In-1)/strip*len(m.Rest)*(wide+1)
}

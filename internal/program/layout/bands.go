package layout

import (
	"iter"
	"sort"
)

const (
	// Band is how many consecutive output neurons a CPU computes together in a very wide layer.
	// Their slots fit in L2.
	Band = 2048
	// Window is the most neurons of such a layer that a thread holds, if only the best of them are wanted.
	Window = 8 * Band
)

// Banded reports whether a CPU computes a product one [Band] after another. It does if
// there are many, unless the ends of the bands would cut many blocks to pieces.
func (m *Matrix) Banded() bool {
	if m.Out <= Window/2 {
		return false
	}
	whole, cut := 0, 0 // panels
	for _, block := range m.Blocks {
		whole += (len(block) + Panel - 1) / Panel
		for _, piece := range ByBand(block) {
			cut += (len(piece) + Panel - 1) / Panel
		}
	}
	return cut <= whole+whole/16
}

// ByBand cuts a list of ascending neurons at the ends of bands. It yields each piece with its band's number.
func ByBand(neurons []int32) iter.Seq2[int, []int32] {
	return func(yield func(int, []int32) bool) {
		for len(neurons) > 0 {
			band := int(neurons[0]) / Band
			n := sort.Search(len(neurons), func(i int) bool { return int(neurons[i])/Band > band })
			if !yield(band, neurons[:n]) {
				return
			}
			neurons = neurons[n:]
		}
	}
}

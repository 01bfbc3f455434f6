//go:build cuda

package gpu

import (
	"iter"
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/program/layout"
	"github.com/millrace-hpc/millrace/sparse"
)

// paddedPanels yields the neurons that are in no block, a panel at a time, with each source that
// any of them reads. The sources are in no order, and are overwritten by the next panel's.
func paddedPanels(m *layout.Matrix) iter.Seq2[[]int32, []int32] {
	return func(yield func(members, sources []int32) bool) {
		listed := make([]bool, m.In)
		var all []int32
		for members := range slices.Chunk(m.Rest, panelNeurons) {
			all = all[:0]
			for _, j := range members {
				sources, _ := m.Column(int(j))
				for _, source := range sources {
					if !listed[source] {
						listed[source], all = true, append(all, source)
					}
				}
			}
			if !yield(members, all) {
				return
			}
			for _, source := range all {
				listed[source] = false
			}
		}
	}
}

// paddedCells returns how many weights the padded panels of a matrix would hold.
func paddedCells(m *layout.Matrix) (cells int) {
	for _, sources := range paddedPanels(m) {
		cells += len(sources) * panelNeurons
	}
	return cells
}

// ignoresZeroSigns reports whether terms of zero may be added to a product's sums, or left out. That
// changes at most the sign of a sum of zero, which the bias then hides unless it has rounded to -0.
func ignoresZeroSigns[T sparse.Float](m *layout.Matrix) bool {
	return !slices.ContainsFunc(m.Bias, func(b float64) bool { return b < 0 && T(b) == 0 })
}

// padWeights writes one neuron's weights to every panelNeurons-th cell, for the given ascending
// sources. The kernel knows padding by its being -0, so a weight of zero is written as +0.
func padWeights[T sparse.Float](cells []T, all, sources []int32, weights []float64) {
	next := 0
	for k, source := range all {
		w := T(math.Copysign(0, -1))
		if next < len(sources) && sources[next] == source {
			if w, next = T(weights[next]), next+1; w == 0 {
				w = 0
			}
		}
		cells[k*panelNeurons] = w
	}
}

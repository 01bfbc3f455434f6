package program

import (
	"math"
	"slices"
)

// A Matrix is the weights and bias of a product. Its fields are as in a sparse.Layer,
// with which it shares its arrays.
type Matrix struct {
	In, Out int
	Start   []int64
	Source  []int32
	Weight  []float64
	Bias    []float64
	// Table says that it belongs to a [Lookup]. It then has Out rows of In numbers, which Column returns, and no bias.
	Table bool
}

// Edges returns the number of stored weights.
func (m *Matrix) Edges() int { return len(m.Source) }

// Degree returns the number of edges into output neuron j.
func (m *Matrix) Degree(j int32) int { return int(m.Start[j+1] - m.Start[j]) }

// Column returns the sources and weights of output neuron j, without copying.
func (m *Matrix) Column(j int) ([]int32, []float64) {
	lo, hi := m.Start[j], m.Start[j+1]
	return m.Source[lo:hi], m.Weight[lo:hi]
}

// BiasAt returns the bias of output neuron j. It is never negative zero, so
// neither is any activation, and kernels may test for zero by its bits.
func (m *Matrix) BiasAt(j int) float64 {
	if at := min(j, len(m.Bias)-1); at >= 0 && m.Bias[at] != 0 {
		return m.Bias[at]
	}
	return 0
}

// SharedBias returns the bias that all neurons have, or NaN if they differ.
func (m *Matrix) SharedBias() float64 {
	if slices.ContainsFunc(m.Bias, func(b float64) bool { return b != m.Bias[0] }) {
		return math.NaN()
	}
	return m.BiasAt(0)
}

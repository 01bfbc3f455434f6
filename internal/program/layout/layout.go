// Package layout finds the dense blocks in a sparse layer: output neurons that
// read the same sources, and so can share loads in a register-tiled kernel.
// It looks only at the pattern. The weights in a block may all differ.
//
// From the same pattern it decides how a CPU runs the layer: in what order, in which
// slots of a tile, and with what copy of the weights for sparse rows. See [OnCPU].
package layout

import (
	"hash/maphash"
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/classify"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

// Panel is how many output neurons a block kernel holds in registers at once.
const Panel = 8

// minPanel is the fewest neurons for which a panel with idle slots still beats
// the gather kernel.
const minPanel = 5

// A Layer is a layer as a device loads it.
type Layer = program.Layer[*Matrix]

// A Matrix is the weights of a product, with each output neuron assigned to a kernel.
type Matrix struct {
	*program.Matrix
	// Blocks are sets of output neurons with identical, non-empty sources.
	// Each is ascending, and is best cut into panels from its start.
	Blocks [][]int32
	// Rest are the other output neurons, ascending, for the gather kernel.
	Rest []int32

	// Ordered is the Blocks in the order that suits a CPU's caches.
	Ordered [][]int32
	// Reuse is nil unless the wiring lets the outputs overwrite the sources.
	Reuse *Reuse
}

// Of lowers a layer, and analyzes each of its products.
func Of(l *sparse.Layer) (*Layer, error) {
	lowered, err := l.Lower()
	if err != nil {
		return nil, err
	}
	return program.Convert(lowered, Analyze), nil
}

// Analyze sorts the output neurons of a matrix into blocks and the rest, in time linear in its edges.
func Analyze(m *program.Matrix) *Matrix {
	a := &Matrix{Matrix: m}
	if m.Table {
		return a
	}
	for _, set := range sharingSources(m) {
		keep := len(set)
		if sources, _ := m.Column(int(set[0])); len(sources) == 0 {
			keep = 0
		} else if tail := keep % Panel; tail < minPanel {
			keep -= tail
		}
		if keep > 0 {
			a.Blocks = append(a.Blocks, set[:keep])
		}
		a.Rest = append(a.Rest, set[keep:]...)
	}
	slices.Sort(a.Rest)
	a.Ordered = a.orderBlocks()
	a.Reuse = a.findReuse()
	return a
}

// Kernels names the kernels that the product needs.
func (m *Matrix) Kernels() []string {
	var names []string
	if m.Table {
		names = append(names, "lookup")
	}
	if len(m.Blocks) > 0 {
		names = append(names, "block")
	}
	if len(m.Rest) > 0 {
		names = append(names, "gather")
	}
	return names
}

// RestEdges counts the edges of the neurons that are in no block.
func (m *Matrix) RestEdges() (edges int) {
	for _, j := range m.Rest {
		edges += m.Degree(j)
	}
	return edges
}

// Edges counts the edges of a layer that each kernel takes. Those of a table go to neither.
func Edges(l *Layer) (block, gather int) {
	for _, m := range l.Matrices() {
		if rest := m.RestEdges(); !m.Table {
			block, gather = block+m.Edges()-rest, gather+rest
		}
	}
	return block, gather
}

// Kernels names the kernels that a layer needs, given those of each matrix.
func Kernels(l *Layer, of func(*Matrix) []string) (names []string) {
	for _, m := range l.Matrices() {
		names = append(names, of(m)...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// sharingSources partitions the output neurons by their lists of sources.
func sharingSources(m *program.Matrix) [][]int32 {
	sources := func(j int) []int32 { return m.Source[m.Start[j]:m.Start[j+1]] }
	seed := maphash.MakeSeed()
	class, firsts := classify.Equal(m.Out,
		func(j int) uint64 { return maphash.Bytes(seed, raw.Bytes(sources(j))) },
		func(i, j int) bool { return slices.Equal(sources(i), sources(j)) })

	sizes := make([]int, len(firsts))
	for _, c := range class {
		sizes[c]++
	}
	sets, members := make([][]int32, len(firsts)), make([]int32, m.Out)
	for c, size := range sizes {
		sets[c], members = members[:0:size], members[size:]
	}
	for j, c := range class {
		sets[c] = append(sets[c], int32(j))
	}
	return sets
}

// Package layout finds the dense blocks in a sparse layer: output neurons that
// read the same sources, and so can share loads in a register-tiled kernel.
// It looks only at the pattern. The weights in a block may all differ.
package layout

import (
	"cmp"
	"errors"
	"hash/maphash"
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/classify"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

// Panel is how many output neurons a block kernel holds in registers at once.
const Panel = 8

// minPanel is the fewest neurons for which a panel with idle slots still beats
// the gather kernel.
const minPanel = 5

// A Layer is a layer with each of its output neurons assigned to a kernel.
type Layer struct {
	*sparse.Layer

	// Blocks are sets of output neurons with identical, non-empty sources.
	// Each is ascending, and is best cut into panels from its start.
	Blocks [][]int32
	// Rest are the other output neurons, ascending, for the gather kernel.
	Rest []int32
	// Scaling, if not nil, is the layer's Scale and Shift as a product of their own,
	// in which each neuron reads only itself.
	Scaling *Layer
}

// Fused validates a layer, and returns it with any scale and shift in its weights and bias,
// unless that would cost accuracy.
func Fused(l *sparse.Layer) (*sparse.Layer, error) {
	if l == nil || len(l.Scale) == 0 && len(l.Shift) == 0 {
		return l, l.Validate()
	}
	fused, err := sparse.Fuse(sparse.Stack{l})
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err) // without the number that Fuse gave the layer
	}
	return fused[0], nil
}

// Analyze sorts the output neurons of a valid layer into blocks and the rest,
// in time linear in its edges.
func Analyze(l *sparse.Layer) *Layer {
	a := &Layer{Layer: l}
	for _, set := range sharingSources(l) {
		keep := len(set)
		if sources, _ := l.Column(int(set[0])); len(sources) == 0 {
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
	if len(l.Scale) > 0 || len(l.Shift) > 0 {
		scaling := sparse.Identity(l.In)
		for i := range scaling.Weight {
			if len(l.Scale) > 0 {
				scaling.Weight[i] = l.Scale[i%len(l.Scale)]
			}
		}
		scaling.Bias = l.Shift
		a.Scaling = Analyze(scaling)
	}
	return a
}

// Kernels names the kernels that the layer needs.
func (l *Layer) Kernels() []string {
	var names []string
	if len(l.Blocks) > 0 {
		names = append(names, "block")
	}
	if len(l.Rest) > 0 {
		names = append(names, "gather")
	}
	return names
}

// RestEdges counts the edges of the neurons that are in no block.
func (l *Layer) RestEdges() (edges int) {
	for _, j := range l.Rest {
		edges += int(l.Start[j+1] - l.Start[j])
	}
	return edges
}

// SumBounds returns the range to which the kernels clamp each sum. It is open if an
// activation other than ReLU follows, since the cap must come after that.
func (l *Layer) SumBounds() (lo, hi float64) {
	if l.Activation != sparse.ReLU {
		return math.Inf(-1), math.Inf(1)
	}
	return l.Bounds()
}

// sharingSources partitions the output neurons by their lists of sources.
func sharingSources(l *sparse.Layer) [][]int32 {
	sources := func(j int) []int32 { return l.Source[l.Start[j]:l.Start[j+1]] }
	seed := maphash.MakeSeed()
	class, firsts := classify.Equal(l.Out,
		func(j int) uint64 { return maphash.Bytes(seed, raw.Bytes(sources(j))) },
		func(i, j int) bool { return slices.Equal(sources(i), sources(j)) })

	sizes := make([]int, len(firsts))
	for _, c := range class {
		sizes[c]++
	}
	sets, members := make([][]int32, len(firsts)), make([]int32, l.Out)
	for c, size := range sizes {
		sets[c], members = members[:0:size], members[size:]
	}
	for j, c := range class {
		sets[c] = append(sets[c], int32(j))
	}
	return sets
}

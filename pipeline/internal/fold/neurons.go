// Package fold avoids computing the same thing twice. It merges the neurons of
// a layer that compute the same function, and the rows of a job that hold the
// same bits. Results change only as they would with another order of summation.
package fold

import (
	"hash/maphash"
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/classify"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/raw"
)

// Classes gives, for each neuron of a layer, the neuron of the folded layer
// that stands for it. It is empty where each neuron stands for itself.
type Classes []int32

// Layer folds a layer whose predecessor was folded into classes in.
//
// Edges from neurons of one class become one edge, with the sum of their
// weights. Output neurons that then have the same edges and bias become one,
// unless whole says that a later operation needs every one of them.
func Layer(l *program.Layer[*program.Matrix], in Classes, whole bool) (*program.Layer[*program.Matrix], Classes) {
	if l.Graph { // whose inputs are whole, as NeedsWhole asks
		return l, nil
	}
	before, product, after := l.Split()
	// Only a map treats equal neurons alike, whatever their number.
	whole = whole || slices.ContainsFunc(after, func(op program.Op[*program.Matrix]) bool { return op.Kind != program.Map })
	m, out := matrix(product.Weights, in, whole)
	ops := slices.Clone(l.Ops)
	ops[len(before)].Weights = m
	return program.NewLayer(program.Shape{In: m.In, Out: m.Out, Residual: l.Residual}, l.Activation, ops...), out
}

// NeedsWhole reports whether a layer reads its inputs other than by its edges, so that
// they can't be merged.
func NeedsWhole(l *program.Layer[*program.Matrix]) bool {
	if l.Graph {
		return true
	}
	before, _, _ := l.Split()
	return len(before) > 0 || l.Residual > 0
}

func matrix(m *program.Matrix, in Classes, whole bool) (*program.Matrix, Classes) {
	if whole {
		if len(in) > 0 {
			m = mergeSources(m, in)
		}
		return m, nil
	}
	// Merging first spares the slower step most of its columns.
	m, out := mergeOutputs(m)
	if len(in) == 0 {
		return m, out
	}
	m, again := mergeOutputs(mergeSources(m, in))
	if len(out) == 0 {
		return m, again
	}
	if len(again) > 0 {
		for j, class := range out {
			out[j] = again[class]
		}
	}
	return m, out
}

func mergeOutputs(m *program.Matrix) (*program.Matrix, Classes) {
	seed := maphash.MakeSeed()
	class, firsts := classify.Equal(m.Out,
		func(j int) uint64 {
			sources, weights := m.Column(j)
			return maphash.Bytes(seed, raw.Bytes(sources)) ^ maphash.Bytes(seed, raw.Bytes(weights)) ^
				maphash.Comparable(seed, math.Float64bits(m.BiasAt(j)))
		},
		func(i, j int) bool {
			si, wi := m.Column(i)
			sj, wj := m.Column(j)
			return m.BiasAt(i) == m.BiasAt(j) && sameBits(si, sj) && sameBits(wi, wj)
		})
	if len(firsts) == m.Out {
		return m, nil
	}

	edges := 0
	for _, j := range firsts {
		edges += m.Degree(j)
	}
	merged := emptyLike(m, m.In, len(firsts), edges)
	merged.Bias = make([]float64, len(firsts))
	for c, j := range firsts {
		sources, weights := m.Column(int(j))
		merged.Source, merged.Weight = append(merged.Source, sources...), append(merged.Weight, weights...)
		merged.Start[c+1], merged.Bias[c] = int64(len(merged.Source)), m.BiasAt(int(j))
	}
	return merged, class
}

func mergeSources(m *program.Matrix, in Classes) *program.Matrix {
	merged := emptyLike(m, int(slices.Max(in))+1, m.Out, m.Edges())
	sums := make([]float64, merged.In)
	// seenBy[c] is one more than the last output neuron with an edge from class c.
	seenBy := make([]int, merged.In)
	for j := range m.Out {
		sources, weights := m.Column(j)
		for k, source := range sources {
			c := in[source]
			if seenBy[c] != j+1 {
				seenBy[c], sums[c] = j+1, 0
				merged.Source = append(merged.Source, c)
			}
			sums[c] += weights[k]
		}
		column := merged.Source[merged.Start[j]:]
		slices.Sort(column)
		for _, c := range column {
			merged.Weight = append(merged.Weight, sums[c])
		}
		merged.Start[j+1] = int64(len(merged.Source))
	}
	return merged
}

// emptyLike returns a matrix with m's bias, and room for some edges.
func emptyLike(m *program.Matrix, in, out, edges int) *program.Matrix {
	empty := *m
	empty.In, empty.Out = in, out
	empty.Start, empty.Source, empty.Weight = make([]int64, out+1), make([]int32, 0, edges), make([]float64, 0, edges)
	return &empty
}

func sameBits[T raw.Number](a, b []T) bool { return string(raw.Bytes(a)) == string(raw.Bytes(b)) }

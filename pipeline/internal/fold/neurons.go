// Package fold avoids computing the same thing twice. It merges the neurons of
// a layer that compute the same function, and the rows of a job that hold the
// same bits. Results change only as they would with another order of summation.
package fold

import (
	"hash/maphash"
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/classify"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

// Classes gives, for each neuron of a layer, the neuron of the folded layer
// that stands for it. It is empty where each neuron stands for itself.
type Classes []int32

// Layer folds a valid layer whose predecessor was folded into classes in.
//
// Edges from neurons of one class become one edge, with the sum of their
// weights. Output neurons that then have the same edges and bias become one,
// unless whole says that a later step needs every one of them.
func Layer(l *sparse.Layer, in Classes, whole bool) (*sparse.Layer, Classes) {
	if whole || l.Softmax != 0 {
		if len(in) > 0 {
			l = mergeSources(l, in)
		}
		return l, nil
	}
	// Merging first spares the slower step most of its columns.
	l, out := mergeOutputs(l)
	if len(in) == 0 {
		return l, out
	}
	l, again := mergeOutputs(mergeSources(l, in))
	if len(out) == 0 {
		return l, again
	}
	if len(again) > 0 {
		for j, class := range out {
			out[j] = again[class]
		}
	}
	return l, out
}

// NeedsWhole reports whether a layer reads its inputs other than by its edges, so that
// they can't be merged.
func NeedsWhole(l *sparse.Layer) bool {
	return l.LayerNorm || l.Residual > 0 || len(l.Scale) > 0 || len(l.Shift) > 0
}

func mergeOutputs(l *sparse.Layer) (*sparse.Layer, Classes) {
	seed := maphash.MakeSeed()
	class, firsts := classify.Equal(l.Out,
		func(j int) uint64 {
			sources, weights := l.Column(j)
			return maphash.Bytes(seed, raw.Bytes(sources)) ^ maphash.Bytes(seed, raw.Bytes(weights)) ^
				maphash.Comparable(seed, math.Float64bits(l.BiasAt(j)))
		},
		func(i, j int) bool {
			si, wi := l.Column(i)
			sj, wj := l.Column(j)
			return l.BiasAt(i) == l.BiasAt(j) && sameBits(si, sj) && sameBits(wi, wj)
		})
	if len(firsts) == l.Out {
		return l, nil
	}

	edges := 0
	for _, j := range firsts {
		edges += int(l.Start[j+1] - l.Start[j])
	}
	merged := emptyLike(l, l.In, len(firsts), edges)
	merged.Bias = make([]float64, len(firsts))
	for c, j := range firsts {
		sources, weights := l.Column(int(j))
		merged.Source, merged.Weight = append(merged.Source, sources...), append(merged.Weight, weights...)
		merged.Start[c+1], merged.Bias[c] = int64(len(merged.Source)), l.BiasAt(int(j))
	}
	return merged, class
}

func mergeSources(l *sparse.Layer, in Classes) *sparse.Layer {
	merged := emptyLike(l, int(slices.Max(in))+1, l.Out, l.Edges())
	sums := make([]float64, merged.In)
	// seenBy[c] is one more than the last output neuron with an edge from class c.
	seenBy := make([]int, merged.In)
	for j := range l.Out {
		sources, weights := l.Column(j)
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

// emptyLike returns a layer with l's function, and room for some edges.
func emptyLike(l *sparse.Layer, in, out, edges int) *sparse.Layer {
	empty := *l
	empty.In, empty.Out = in, out
	empty.Start, empty.Source, empty.Weight = make([]int64, out+1), make([]int32, 0, edges), make([]float64, 0, edges)
	return &empty
}

func sameBits[T raw.Number](a, b []T) bool { return string(raw.Bytes(a)) == string(raw.Bytes(b)) }

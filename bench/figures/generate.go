package main

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/millrace-hpc/millrace/sparse"
)

// appendDistinct appends k of the numbers below n, chosen at random, in ascending order. Its time doesn't
// grow with n: it cuts the n-k numbers that are left out into k+1 gaps of random lengths.
func appendDistinct(list []int32, random *rand.Rand, n, k int) []int32 {
	ends, total := make([]float64, k), random.ExpFloat64()
	for i := range ends {
		ends[i], total = total, total+random.ExpFloat64()
	}
	for i, end := range ends {
		skipped := min(int(end/total*float64(n-k+1)), n-k)
		list = append(list, int32(skipped+i))
	}
	return list
}

// randomLayer returns a layer in which each neuron has so many edges. On dense inputs its activations neither die nor grow.
func randomLayer(random *rand.Rand, in, out, edges int) *sparse.Layer {
	l := &sparse.Layer{In: in, Out: out, Start: []int64{0}, Source: make([]int32, 0, out*edges), Weight: make([]float64, out*edges)}
	for range out {
		l.Source = appendDistinct(l.Source, random, in, edges)
		l.Start, l.Bias = append(l.Start, int64(len(l.Source))), append(l.Bias, float64(random.Float32()/100))
	}
	scale := math.Sqrt(2 / float64(edges))
	for k := range l.Weight {
		l.Weight[k] = float64(float32(random.NormFloat64() * scale))
	}
	return l
}

// classifier returns a hidden layer with so many edges a neuron, and a dense layer of a few classes. The
// last weights are positive, so that the sum of all outputs, by which contenders are compared, doesn't cancel.
func classifier(random *rand.Rand, features, hidden, edges int) sparse.Stack {
	first, last := randomLayer(random, features, hidden, edges), randomLayer(random, hidden, classes, hidden)
	// A row sets few of the features, so biases as large as a dense row's would hide the product from that comparison.
	first.Bias, last.Bias, last.Linear = slices.Repeat([]float64{0x1p-12}, hidden), slices.Repeat([]float64{0x1p-12}, classes), true
	for k, w := range last.Weight {
		last.Weight[k] = math.Abs(w)
	}
	return sparse.Stack{first, last}
}

// randomRows returns rows that each have so many entries.
func randomRows(random *rand.Rand, rows, width, entries int) *sparse.Batch[float32] {
	b := &sparse.Batch[float32]{Width: width, Start: []int64{0}, Value: make([]float32, rows*entries)}
	for range rows {
		b.Index = appendDistinct(b.Index, random, width, entries)
		b.Start = append(b.Start, int64(len(b.Index)))
	}
	for k := range b.Value {
		b.Value[k] = 1 - random.Float32()
	}
	return b
}

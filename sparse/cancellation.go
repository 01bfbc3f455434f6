package sparse

import (
	"math"
	"slices"
)

// A model often subtracts each input's mean before its first product: (x - mean)·W.
// Folding that into the bias gives x·W - mean·W, which saves a pass. But if the mean
// is far above the spread of x, as with a year or a Unix time, the two terms cancel,
// and float32 has already rounded away the difference. This file finds such layers,
// and keeps the subtraction before the product.

// offsetsFor writes a diagonal step, followed by the offsets of the next layer, as
// (x + offset)·Weight + rest. Each offset is a float32, so a run adds it exactly.
func (f *fusion) offsetsFor(next *fusion) (offset, rest []float64) {
	offset, rest = make([]float64, next.In), make([]float64, next.In)
	for i := range offset {
		scale, own := perNeuron(f.Weight, i, 1), perNeuron(f.offset, i, 0)
		later := perNeuron(f.centredBias, i, 0) + perNeuron(next.offset, i, 0)
		if offset[i] = float64(float32(own + later/scale)); notFinite(offset[i]) {
			offset[i] = 0
		}
		rest[i] = math.FMA(own-offset[i], scale, later)
	}
	return offset, rest
}

// unitsAfter returns f's units, with a diagonal step before it. Of the points between the step's
// offsets and the product, an input's spread is taken to be one where its scale is greatest.
func (f *fusion) unitsAfter(step *fusion) []float64 {
	units, diagonal := make([]float64, f.In), f.isDiagonal()
	for i := range units {
		scale := math.Abs(perNeuron(step.Weight, i, 1))
		units[i] = max(perNeuron(step.unit, i, 0), scale*perNeuron(f.unit, i, 0))
		if scale != 1 {
			units[i] = max(units[i], scale)
		}
		if diagonal && f.Weight[i] != 1 {
			units[i] = max(units[i], scale*math.Abs(f.Weight[i]))
		}
	}
	return units
}

// finish returns the layer with its offsets in the bias, unless they would cancel there.
// Its Scale is then powers of two, by which multiplying is exact.
func (f *fusion) finish() *Layer {
	l := f.Layer
	if len(f.offset) == 0 {
		return &l
	}
	scale := make([]float64, f.In)
	for i := range scale {
		scale[i] = powerOfTwoNear(perNeuron(f.unit, i, 0))
	}
	if !f.cancels(scale) {
		return &l
	}
	l.Scale, l.Shift, l.Weight, l.Bias = scale, make([]float64, f.In), make([]float64, len(f.Weight)), f.centredBias
	for i, offset := range f.offset {
		l.Shift[i] = offset * scale[i]
	}
	for k, source := range f.Source {
		l.Weight[k] = f.Weight[k] / scale[source]
	}
	return &l
}

// isFinished reports whether a layer has a Scale and Shift as finish leaves them, so that
// fusing it again would only copy its weights. A diagonal layer is cheap to fuse, and never counts.
func (l *Layer) isFinished() bool {
	if len(l.Scale) != l.In || len(l.Shift) != l.In || len(l.Bias) != l.Out || l.isDiagonal() {
		return false
	}
	for i, scale := range l.Scale {
		if offset := l.Shift[i] / scale; scale != powerOfTwoNear(math.Abs(scale)) || offset != float64(float32(offset)) {
			return false
		}
	}
	// The weights are for inputs that have been scaled, whose offsets are the shifts.
	scaled := fusion{Layer: *l, offset: l.Shift}
	return scaled.cancels(slices.Repeat([]float64{1}, l.In))
}

// powerOfTwoNear stays well within the range of float32, and gives 1 for 0.
func powerOfTwoNear(x float64) float64 {
	const mostExponent = 64
	if x == 0 {
		return 1
	}
	_, exponent := math.Frexp(x / math.Sqrt2)
	return math.Ldexp(1, min(max(exponent, -mostExponent), mostExponent))
}

// cancels reports whether the offsets, if folded into the bias, would add much to
// the rounding error of any neuron's sum.
//
// Each addition rounds in proportion to the partial sum, so the error of a whole sum
// goes as the root of its squared partial sums. The offsets' share of that is known.
// The inputs' own share is estimated: a model scales them to a spread of about one.
func (f *fusion) cancels(scale []float64) bool {
	const (
		// The added error is no loss if it is within so many times the inputs' own, or so many roundings of the sum's spread.
		harmlessRatio, harmlessRoundings = 4, 64
		// Weights that would give sums a greater variance must be meant for inputs with a narrow spread.
		mostVariance = 16
	)
	for j := range f.Out {
		var sum, variance, added, own float64
		sources, weights := f.Column(j)
		for k, source := range sources {
			term, spread := float64(weights[k]*f.offset[source]), weights[k]/scale[source]
			sum, variance = sum+term, variance+float64(spread*spread)
			added += float64(sum*sum) + float64(term*term)
			own += min(variance+float64(spread*spread), mostVariance)
		}
		if added > max(harmlessRatio*harmlessRatio*own, harmlessRoundings*harmlessRoundings*min(variance, mostVariance)) {
			return true
		}
	}
	return false
}

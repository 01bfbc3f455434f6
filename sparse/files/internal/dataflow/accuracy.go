package dataflow

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/millrace-hpc/millrace/sparse/files/internal/chain"
)

// Some steps can be run in two ways, of which the quicker rounds more than the model
// as written. This file takes the quicker only where that can't show in the outputs.
// sparse.Fuse does the same for scales and shifts.

// magnitude returns the greatest absolute value, or zero if there are no values.
func magnitude(values []float64) float64 { return floats.Norm(values, math.Inf(1)) }

var minusOne = []float64{-1}

// The bounds of a Clip. An open end is infinite.
type bounds struct{ lo, hi float64 }

// shifted adds lo + min(relu(x - lo), hi - lo), which takes no layer of its own. It
// rounds x to a multiple of lo's last digit, and so loses nothing unless lo is negative.
func (b bounds) shifted(c *chain.Chain) {
	if b.lo != 0 {
		c.Affine(nil, []float64{-b.lo})
	}
	_ = c.Activate("relu") // which is a valid name
	if !math.IsInf(b.hi, 1) {
		c.Cap(b.hi - b.lo)
	}
	if b.lo != 0 {
		c.Affine(nil, []float64{b.lo})
	}
}

// exact adds a clip to a negative lower bound that keeps every digit. A layer has
// only an upper bound, so it uses max(x, lo) = -min(-x, -lo).
func (b bounds) exact(c *chain.Chain) {
	if b.hi > 0 && !math.IsInf(b.hi, 1) {
		c.Cap(b.hi)
	}
	if math.IsInf(b.lo, -1) && b.hi > 0 {
		return
	}
	c.Affine(minusOne, nil)
	if b.hi > 0 {
		c.Cap(-b.lo)
	} else {
		bounds{-b.hi, -b.lo}.shifted(c)
	}
	c.Affine(minusOne, nil)
}

// chooseClips decides how to run each Clip with a negative lower bound, on the path from
// the input to the output. Shifting is enough if the later steps don't magnify its
// rounding much, and the outputs are not tiny, as a constant that is added to them shows.
func chooseClips(path []*Step) {
	const (
		// Rounding to this magnitude errs by under 1e-6 in float32.
		mostMagnified = 16
		// A constant shows values of ordinary size if it is this share of the bound.
		ordinary = 0.01
	)
	first := slices.IndexFunc(path, func(s *Step) bool { return s.clip != nil && !math.IsInf(s.clip.lo, -1) })
	gain, constant := 1.0, 0.0 // of the steps that follow
	for i, s := range slices.Backward(path) {
		if s.clip != nil {
			if size := -s.clip.lo; size*gain <= mostMagnified && max(constant, s.inputs[0].constant) >= ordinary*size {
				s.add = s.clip.shifted
			}
		}
		if first >= 0 && i > first && !math.IsInf(gain, 1) {
			gain, constant = gain*max(s.magnification(), 1), max(constant, s.constant)
		}
	}
}

// magnification returns the most that a step multiplies independent errors in its inputs by.
func (s *Step) magnification() float64 {
	if s.weights == nil {
		return s.gain
	}
	squares := make([]float64, s.Width)
	for j, weight := range s.weights.All(s.inputs[0].Width, s.Width) {
		squares[j] += float64(weight * weight)
	}
	return math.Sqrt(slices.Max(squares))
}

// scalesExactSums reports whether a path begins with a product that only picks inputs or takes
// their differences, such as of two times, and then scales them. That product rounds
// nothing, as it would with the scale in its weights.
func scalesExactSums(path []*Step) bool {
	product, scaled := path[0], false
	for _, s := range path[1:] {
		if !s.affine {
			break
		}
		scaled = scaled || s.gain != 0 && s.gain != 1
	}
	if product.weights == nil || !scaled {
		return false
	}
	edges := make([]int, product.Width)
	for j, weight := range product.weights.All(product.inputs[0].Width, product.Width) {
		if edges[j]++; math.Abs(weight) != 1 || edges[j] > 2 {
			return false
		}
	}
	return true
}

package sparse

import (
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/internal/program"
)

// Identity returns a linear layer that gives what it takes. With its other fields
// set, it holds a step that has no product of its own, such as a BatchNorm, or an
// activation after a residual block. A width outside 1..[MaxWidth] gives the zero
// layer, which is not valid.
func Identity(width int) *Layer {
	if width < 1 || width > MaxWidth {
		return &Layer{}
	}
	l := &Layer{
		In: width, Out: width, Linear: true,
		Start: make([]int64, width+1), Source: make([]int32, width), Weight: slices.Repeat([]float64{1}, width),
	}
	for j := range width {
		l.Start[j+1], l.Source[j] = int64(j+1), int32(j)
	}
	return l
}

var errOverflow = errors.New("a weight or bias overflows once it is scaled")

// Fuse returns layers that compute the same in real arithmetic, in fewer steps and
// with no more edges. A layer in which each neuron reads only itself, such as an
// [Identity], becomes part of the layer before or after it, unless an activation, a
// LayerNorm, a softmax or the edge of a residual block is in the way.
//
// A Scale and Shift go into their layer's weights and bias, unless that would lose
// accuracy in float32, as when the shift takes away a mean that is far above the
// inputs' spread. The layer then keeps a Scale and Shift, which round no worse than
// those that it was given, and which fusing it again leaves as they are.
//
// The given layers are not changed, but share arrays with the result. They may stop
// inside a residual block. A layer that is not valid, or doesn't fit, is an error.
func Fuse(layers Stack) (Stack, error) {
	var (
		fused  []*fusion
		chain  program.Chain
		opener int  // in fused, the first layer of the latest block
		summed bool // whether the last of fused ends a block
	)
	for i, given := range layers {
		if err := given.Validate(); err != nil {
			return nil, fmt.Errorf("layer %d: %w", i+1, err)
		}
		inside := chain.Inside()
		ends, err := chain.Add(given.shape())
		if err != nil {
			return nil, err
		}

		f, changed := fusionOf(given), given.scalesInputs()
		if both := joined(fused, f, summed); both != nil {
			f, fused[len(fused)-1], ends, changed = both, both, ends || summed, true
			if inside {
				fused[opener].Residual--
			}
		} else {
			fused = append(fused, f)
		}
		if summed = ends; given.Residual > 0 {
			opener = len(fused) - 1
		}
		if changed && f.overflows() {
			return nil, fmt.Errorf("layer %d: %w", i+1, errOverflow)
		}
	}
	var result Stack
	for _, f := range fused {
		result = append(result, f.finish())
	}
	return result, nil
}

// A fusion is a layer that later ones may yet join. It has no Scale or Shift, and
// computes x·W + Bias. Whether that is accurate enough depends on the final weights,
// so it also carries the same function as (x + offset)·W + centredBias.
type fusion struct {
	Layer
	// offset has a float32 for each input. It is empty if no constant has been multiplied by the weights.
	offset, centredBias []float64
	// unit has the scale that brings each input to a spread of about one, or zero if the model has none for it.
	unit []float64
}

func fusionOf(given *Layer) *fusion {
	f := &fusion{Layer: *given, centredBias: given.Bias}
	f.Scale, f.Shift = nil, nil
	if !given.scalesInputs() {
		return f
	}
	scaled := f.after(&fusion{Layer: Layer{Weight: given.Scale, Bias: given.Shift}, centredBias: given.Shift})
	if f.copiesInputs() { // so the shift is a bias already
		scaled.offset, scaled.centredBias = nil, scaled.Bias
	}
	return scaled
}

func (f *fusion) overflows() bool {
	return slices.ContainsFunc(f.Weight, notFinite) || slices.ContainsFunc(f.Bias, notFinite)
}

// joined returns one layer that does the work of the last of before and then of b, or
// nil if there is none. summed says that the former ends a residual block.
func joined(before []*fusion, b *fusion, summed bool) *fusion {
	if len(before) == 0 {
		return nil
	}
	a := before[len(before)-1]
	if a.Softmax != 0 || a.IsGraph() || b.IsGraph() {
		return nil
	}
	both := *a
	switch {
	case b.Residual == 0 && b.isIdentity():
	case !summed && a.Residual == 0 && a.isIdentity():
		both = *b
	case summed || !a.isAffine() || b.LayerNorm || b.Residual > 0:
		return nil
	case a.isDiagonal():
		both = *b.after(a)
		both.LayerNorm, both.Epsilon, both.Residual = a.LayerNorm, a.Epsilon, a.Residual
	case b.isDiagonal():
		both = *a.before(b)
		both.LayerNorm, both.Epsilon, both.Residual = a.LayerNorm, a.Epsilon, a.Residual
	default:
		return nil
	}
	both.Softmax = b.Softmax
	return &both
}

// The conversions of products below forbid fused multiply-adds, so that all architectures get the same bits.

// after returns f with a step before its product. The step's Weight scales each input, and is as in Layer.Scale.
func (f *fusion) after(step *fusion) *fusion {
	both := *f
	both.unit = f.unitsAfter(step)
	if len(step.Weight) > 0 {
		both.Weight = make([]float64, len(f.Weight))
		for k, source := range f.Source {
			both.Weight[k] = f.Weight[k] * perNeuron(step.Weight, int(source), 1)
		}
	}
	if slices.ContainsFunc(step.Bias, notZero) {
		both.Bias = f.product(step.Bias, f.Bias)
	}
	if slices.ContainsFunc(step.Bias, notZero) || len(step.offset) > 0 || len(f.offset) > 0 {
		var rest []float64
		both.offset, rest = step.offsetsFor(f)
		both.centredBias = f.product(rest, f.centredBias)
	}
	return &both
}

// before returns f with a diagonal layer after its product, and with that layer's other steps.
func (f *fusion) before(diagonal *fusion) *fusion {
	both := &fusion{Layer: diagonal.Layer, offset: f.offset, unit: f.unit}
	both.In, both.Start, both.Source = f.In, f.Start, f.Source
	both.Weight, both.Bias, both.centredBias = slices.Clone(f.Weight), make([]float64, f.Out), make([]float64, f.Out)
	for j, scale := range diagonal.Weight {
		_, weights := both.Column(j)
		for k := range weights {
			weights[k] *= scale
		}
		both.Bias[j] = float64(f.BiasAt(j)*scale) + diagonal.BiasAt(j)
		both.centredBias[j] = float64(perNeuron(f.centredBias, j, 0)*scale) + diagonal.BiasAt(j)
	}
	return both
}

// product returns x·W + bias, where x and bias each have none, one or all of their values.
func (l *Layer) product(x, bias []float64) []float64 {
	y := make([]float64, l.Out)
	for j := range y {
		sum := 0.0
		sources, weights := l.Column(j)
		for k, source := range sources {
			sum += float64(weights[k] * perNeuron(x, int(source), 0))
		}
		y[j] = sum + perNeuron(bias, j, 0)
	}
	return y
}

// isAffine reports whether the layer leaves its sums as they are.
func (l *Layer) isAffine() bool { return l.Linear && (l.Cap == 0 || notFinite(l.Cap)) }

// isDiagonal reports whether each neuron has one edge, from itself.
func (l *Layer) isDiagonal() bool {
	if l.In != l.Out || l.Edges() != l.Out {
		return false
	}
	for j, source := range l.Source {
		if l.Start[j] != int64(j) || source != int32(j) {
			return false
		}
	}
	return true
}

// copiesInputs reports whether the product and the bias change nothing.
func (l *Layer) copiesInputs() bool {
	return l.isDiagonal() && !slices.ContainsFunc(l.Bias, notZero) && !slices.ContainsFunc(l.Weight, func(w float64) bool { return w != 1 })
}

// isIdentity reports whether a layer with no Scale or Shift changes nothing up to its cap.
func (l *Layer) isIdentity() bool { return l.isAffine() && !l.LayerNorm && l.copiesInputs() }

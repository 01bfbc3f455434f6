package sparse

import (
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/internal/residual"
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
// with no more edges. Every Scale and Shift goes into its layer's weights and bias.
// A layer in which each neuron reads only itself, such as an [Identity], becomes part
// of the layer before or after it, unless an activation, a LayerNorm, a softmax or
// the edge of a residual block is in the way.
//
// The given layers are not changed, but share arrays with the result. They may stop
// inside a residual block. A layer that is not valid, or doesn't fit, is an error.
func Fuse(layers Stack) (Stack, error) {
	var (
		fused  Stack
		blocks residual.Tracker
		opener int  // in fused, the first layer of the latest block
		summed bool // whether the last of fused ends a block
	)
	for i, given := range layers {
		if err := given.Validate(); err != nil {
			return nil, fmt.Errorf("layer %d: %w", i+1, err)
		}
		if i > 0 && given.In != layers[i-1].Out {
			return nil, fmt.Errorf("layer %d takes %d neurons, but is given %d", i+1, given.In, layers[i-1].Out)
		}
		inside := blocks.Inside()
		ends, err := blocks.Next(i+1, given.In, given.Out, given.Residual)
		if err != nil {
			return nil, err
		}

		l, changed := given.withoutScale(), len(given.Scale) > 0 || len(given.Shift) > 0
		if both := joined(fused, l, summed); both != nil {
			l, fused[len(fused)-1], ends, changed = both, both, ends || summed, true
			if inside {
				fused[opener].Residual--
			}
		} else {
			fused = append(fused, l)
		}
		if summed = ends; given.Residual > 0 {
			opener = len(fused) - 1
		}
		if changed && (slices.ContainsFunc(l.Weight, notFinite) || slices.ContainsFunc(l.Bias, notFinite)) {
			return nil, fmt.Errorf("layer %d: %w", i+1, errOverflow)
		}
	}
	return fused, nil
}

// joined returns one layer that does the work of the last of before and then of b, or
// nil if there is none. summed says that the former ends a residual block.
func joined(before Stack, b *Layer, summed bool) *Layer {
	if len(before) == 0 {
		return nil
	}
	a := before[len(before)-1]
	if a.Softmax != 0 {
		return nil
	}
	both := *a
	switch {
	case b.Residual == 0 && b.isIdentity():
	case !summed && a.Residual == 0 && a.isIdentity():
		both = *b
	case summed || !a.isAffine() || b.LayerNorm || b.Residual > 0:
		return nil
	case b.isDiagonal():
		both = *b
		both.In, both.Start, both.Source = a.In, a.Start, a.Source
		both.Weight, both.Bias = slices.Clone(a.Weight), make([]float64, a.Out)
		for j, scale := range b.Weight {
			_, weights := both.Column(j)
			for k := range weights {
				weights[k] *= scale
			}
			both.Bias[j] = float64(a.BiasAt(j)*scale) + b.BiasAt(j)
		}
		both.LayerNorm, both.Epsilon, both.Residual = a.LayerNorm, a.Epsilon, a.Residual
	case a.isDiagonal():
		both = *b
		both.LayerNorm, both.Epsilon, both.Residual = a.LayerNorm, a.Epsilon, a.Residual
		both.Scale, both.Shift = a.Weight, a.Bias
	default:
		return nil
	}
	both.Softmax = b.Softmax
	return both.withoutScale()
}

// withoutScale returns a copy of the layer with Scale in its weights and Shift in its bias.
func (l *Layer) withoutScale() *Layer {
	plain := *l
	plain.Scale, plain.Shift = nil, nil
	if len(l.Scale) > 0 {
		plain.Weight = make([]float64, len(l.Weight))
		for k, source := range l.Source {
			plain.Weight[k] = l.Weight[k] * perNeuron(l.Scale, int(source), 1)
		}
	}
	if slices.ContainsFunc(l.Shift, notZero) {
		plain.Bias = make([]float64, l.Out)
		for j := range plain.Bias {
			sum := 0.0
			sources, weights := l.Column(j)
			for k, source := range sources {
				// The conversion forbids a fused multiply-add, so all architectures get the same bits.
				sum += float64(weights[k] * perNeuron(l.Shift, int(source), 0))
			}
			plain.Bias[j] = sum + l.BiasAt(j)
		}
	}
	return &plain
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

// isIdentity reports whether a layer with no Scale or Shift changes nothing up to its cap.
func (l *Layer) isIdentity() bool {
	return l.isAffine() && !l.LayerNorm && l.isDiagonal() && !slices.ContainsFunc(l.Bias, notZero) &&
		!slices.ContainsFunc(l.Weight, func(w float64) bool { return w != 1 })
}

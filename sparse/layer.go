package sparse

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// MaxWidth is the most neurons that a layer may have on either side.
const MaxWidth = 1 << 24

// Float is a precision in which activations are held and computed.
type Float interface{ float32 | float64 }

// A Layer is a sparse matrix of weights and the function applied after it.
//
// Edges are listed by the output neuron that they feed: those of neuron j are
// Start[j] up to Start[j+1], in strictly ascending order of Source. That is
// the CSC form of W, and the CSR form of a PyTorch weight.
//
// A layer must not be changed once it is part of a [Network].
type Layer struct {
	In, Out int

	Start  []int64
	Source []int32
	Weight []float64

	// Bias is empty for none, one value for all neurons, or one value a neuron.
	Bias []float64
	// Cap is the greatest activation, or zero for no limit.
	Cap float64
	// Linear leaves negative activations as they are.
	Linear bool
}

// Edges returns the number of stored weights.
func (l *Layer) Edges() int {
	if l == nil {
		return 0
	}
	return len(l.Source)
}

// Column returns the sources and weights of output neuron j, without copying.
func (l *Layer) Column(j int) ([]int32, []float64) {
	if l == nil || len(l.Start) == 0 {
		return nil, nil
	}
	lo, hi := l.Start[j], l.Start[j+1]
	return l.Source[lo:hi], l.Weight[lo:hi]
}

// BiasAt returns the bias of output neuron j. It is never negative zero, so
// neither is any activation, and kernels may test for zero by its bits.
func (l *Layer) BiasAt(j int) float64 {
	if l == nil || len(l.Bias) == 0 {
		return 0
	}
	if b := l.Bias[min(j, len(l.Bias)-1)]; b != 0 {
		return b
	}
	return 0
}

// Bounds returns the range to which activations are clamped. An open end is infinite.
func (l *Layer) Bounds() (lo, hi float64) {
	if l == nil {
		return 0, math.Inf(1)
	}
	lo, hi = 0, l.Cap
	if l.Linear {
		lo = math.Inf(-1)
	}
	if l.Cap == 0 {
		hi = math.Inf(1)
	}
	return lo, hi
}

// KeepsZero reports whether the layer maps a row of zeros to a row of zeros.
func (l *Layer) KeepsZero() bool {
	return l == nil || !slices.ContainsFunc(l.Bias, func(b float64) bool { return b > 0 || b < 0 && l.Linear })
}

// Validate returns an error if the layer breaks a rule of its type, or holds
// a number that is not finite.
func (l *Layer) Validate() error {
	switch {
	case l == nil:
		return errors.New("the layer is nil")
	case l.In < 1 || l.In > MaxWidth || l.Out < 1 || l.Out > MaxWidth:
		return fmt.Errorf("shape %d × %d is outside 1..%d", l.In, l.Out, MaxWidth)
	case len(l.Start) != l.Out+1:
		return fmt.Errorf("%d output neurons need %d offsets, not %d", l.Out, l.Out+1, len(l.Start))
	case len(l.Source) != len(l.Weight):
		return fmt.Errorf("%d sources have %d weights", len(l.Source), len(l.Weight))
	case l.Start[0] != 0 || l.Start[l.Out] != int64(len(l.Source)):
		return fmt.Errorf("offsets run from %d to %d, not from 0 to %d", l.Start[0], l.Start[l.Out], len(l.Source))
	case len(l.Bias) > 1 && len(l.Bias) != l.Out:
		return fmt.Errorf("%d output neurons have %d biases", l.Out, len(l.Bias))
	case !(l.Cap >= 0):
		return fmt.Errorf("cap %v is not positive", l.Cap)
	}
	if j := slices.IndexFunc(l.Bias, notFinite); j >= 0 {
		return fmt.Errorf("bias %d is %v", j, l.Bias[j])
	}
	return validateLists("output neuron", l.Start, l.Source, l.Weight, l.In)
}

package sparse

import (
	"cmp"
	"errors"
	"fmt"
	"math"
)

// MaxWidth is the most neurons that a layer may have on either side.
const MaxWidth = 1 << 24

// Float is a precision in which activations are held and computed.
type Float interface{ float32 | float64 }

// A Layer is a sparse matrix of weights and the steps around it. A row takes them in
// this order, and the zero value of a field leaves its step out, except that the
// zero Activation is ReLU:
//
//  1. LayerNorm
//  2. Scale and Shift
//  3. the product with the weights, plus Bias
//  4. Activation, then Cap
//  5. if the layer ends a residual block, the sum with what entered the block
//  6. Softmax
//
// Edges are listed by the output neuron that they feed: those of neuron j are
// Start[j] up to Start[j+1], in strictly ascending order of Source. That is
// the CSC form of W, and the CSR form of a PyTorch weight.
//
// A model whose steps branch, or come in another order, is read as layers that are graphs of
// operations. Such a layer has In and Out, and may be given a Softmax. It has no lists of
// edges, and its other fields must stay as they are. It can be run, fused and written like any other.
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

	// Activation takes the place of ReLU. It must be zero if Linear is set.
	Activation Activation
	// Slope is what [LeakyReLU] multiplies negative sums by.
	Slope float64

	// LayerNorm turns each input x of a row into (x - mean)/√(variance + Epsilon),
	// with the row's own mean and variance.
	LayerNorm bool
	Epsilon   float64
	// Scale and Shift turn input i into x·Scale[i] + Shift[i]. They hold a BatchNorm,
	// a LayerNorm's weight and bias, or a scaling of the network's inputs. Each is
	// empty for none, one value for all inputs, or one value an input. They mostly
	// cost nothing: before a layer is run or written, it is put through [Fuse].
	Scale, Shift []float64

	// Residual, if not zero, begins a residual block of that many layers, of which
	// this is the first. The block must give as many neurons as it takes, and cannot
	// hold another.
	Residual int
	// Softmax is meant for a network's last layer.
	Softmax Softmax

	graph []operation // if not nil, takes the place of steps 1 to 5
}

// Edges returns the number of stored weights.
func (l *Layer) Edges() int {
	edges := len(l.Source)
	for _, op := range l.graph {
		if op.Weights != nil {
			edges += op.Weights.Edges()
		}
	}
	return edges
}

// Column returns the sources and weights of output neuron j, without copying.
func (l *Layer) Column(j int) ([]int32, []float64) {
	lo, hi := l.Start[j], l.Start[j+1]
	return l.Source[lo:hi], l.Weight[lo:hi]
}

// BiasAt returns the bias of output neuron j, which is never negative zero.
func (l *Layer) BiasAt(j int) float64 {
	if b := perNeuron(l.Bias, j, 0); b != 0 {
		return b
	}
	return 0
}

// perNeuron returns neuron j's value from a list of none, one for all, or one a neuron.
func perNeuron(values []float64, j int, none float64) float64 {
	if len(values) == 0 {
		return none
	}
	return values[min(j, len(values)-1)]
}

// Bounds returns the range to which activations are clamped. An open end is infinite.
func (l *Layer) Bounds() (lo, hi float64) {
	lo, hi = 0, l.Cap
	if l.Linear || l.Activation != ReLU {
		lo = math.Inf(-1)
	}
	if l.Cap == 0 {
		hi = math.Inf(1)
	}
	return lo, hi
}

// Validate returns an error if the layer breaks a rule of its type, or holds
// a number that is not finite.
func (l *Layer) Validate() error {
	switch {
	case l == nil:
		return errors.New("the layer is nil")
	case l.graph != nil:
		return l.validateGraph()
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
	case len(l.Scale) > 1 && len(l.Scale) != l.In:
		return fmt.Errorf("%d inputs have %d scales", l.In, len(l.Scale))
	case len(l.Shift) > 1 && len(l.Shift) != l.In:
		return fmt.Errorf("%d inputs have %d shifts", l.In, len(l.Shift))
	case l.Epsilon < 0 || notFinite(l.Epsilon):
		return fmt.Errorf("epsilon %v is negative or not finite", l.Epsilon)
	case l.Epsilon != 0 && !l.LayerNorm:
		return errors.New("only a LayerNorm has an epsilon")
	case l.Residual < 0:
		return fmt.Errorf("a residual block cannot have %d layers", l.Residual)
	}
	if err := cmp.Or(l.validateActivation(), allFinite("bias", l.Bias), allFinite("scale", l.Scale), allFinite("shift", l.Shift)); err != nil {
		return err
	}
	return validateLists("output neuron", l.Start, l.Source, l.Weight, l.In)
}

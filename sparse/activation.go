package sparse

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
)

// An Activation is the function that a layer applies to each neuron's sum.
type Activation uint8

// The activations, as PyTorch defines them. A layer with none sets [Layer.Linear],
// and ReLU6 is ReLU with a [Layer.Cap] of 6.
const (
	ReLU      Activation = iota // max(x, 0)
	LeakyReLU                   // x, or [Layer.Slope]·x if x is negative
	GELU                        // x·(1 + erf(x/√2))/2
	GELUTanh                    // x·(1 + tanh(√(2/π)·(x + 0.044715·x³)))/2
	SiLU                        // x/(1 + exp(-x))
	Tanh                        // tanh(x)
	Sigmoid                     // 1/(1 + exp(-x))
)

type activation struct {
	name    string
	formula arith.Formula // ReLU has none, since a product clamps its own sums
}

var activations = [...]activation{
	ReLU: {name: "relu"}, LeakyReLU: {"leaky-relu", arith.LeakyReLU}, GELU: {"gelu", arith.GELU}, GELUTanh: {"gelu-tanh", arith.GELUTanh},
	SiLU: {"silu", arith.SiLU}, Tanh: {"tanh", arith.Tanh}, Sigmoid: {"sigmoid", arith.Sigmoid},
}

const (
	linearName, relu6Name = "none", "relu6"
	// defaultSlope is that of PyTorch and ONNX.
	defaultSlope = 0.01
)

// A Softmax says what a layer makes of each finished row.
type Softmax uint8

// The zero Softmax leaves a row as it is.
const (
	Probabilities    Softmax = iota + 1 // softmax: exp(x)/Σexp(x)
	LogProbabilities                    // log-softmax: x - log(Σexp(x))
)

// SetActivation sets Activation, Slope and Linear from a name: relu, none, relu6,
// leaky-relu or leaky-relu:SLOPE, gelu, gelu-tanh, silu, tanh or sigmoid. The default
// slope is 0.01. Only relu6 touches Cap, which it lowers to 6. After an error the
// layer is unchanged.
func (l *Layer) SetActivation(name string) error {
	kind, slopeText, hasSlope := strings.Cut(name, ":")
	at, slope := slices.IndexFunc(activations[:], func(a activation) bool { return a.name == kind }), 0.0
	switch {
	case name == linearName || name == relu6Name:
		at = int(ReLU)
	case at == int(LeakyReLU) && hasSlope:
		var err error
		if slope, err = strconv.ParseFloat(slopeText, 64); err != nil || notFinite(slope) {
			return fmt.Errorf("the slope in %.40q is not a finite number", name)
		}
	case at == int(LeakyReLU):
		slope = defaultSlope
	case at < 0 || hasSlope:
		return fmt.Errorf("%.40q is not relu, none, relu6, leaky-relu[:SLOPE], gelu, gelu-tanh, silu, tanh or sigmoid", name)
	}
	l.Activation, l.Slope, l.Linear = Activation(at), slope, name == linearName
	if name == relu6Name && (l.Cap == 0 || l.Cap > 6) {
		l.Cap = 6
	}
	return nil
}

// ActivationName returns the name from which [Layer.SetActivation] would set the layer's
// Activation, Slope and Linear. It says nothing of Cap, and so is never relu6.
func (l *Layer) ActivationName() string {
	switch {
	case l.Linear:
		return linearName
	case l.Activation == LeakyReLU:
		return fmt.Sprint(activations[LeakyReLU].name, ":", l.Slope)
	case int(l.Activation) >= len(activations):
		return fmt.Sprint("activation ", int(l.Activation))
	}
	return activations[l.Activation].name
}

func (l *Layer) validateActivation() error {
	switch {
	case int(l.Activation) >= len(activations):
		return fmt.Errorf("there is no activation %d", l.Activation)
	case l.Linear && l.Activation != ReLU:
		return fmt.Errorf("a linear layer cannot have the activation %s", activations[l.Activation].name)
	case notFinite(l.Slope):
		return fmt.Errorf("the slope is %v", l.Slope)
	case l.Slope != 0 && l.Activation != LeakyReLU:
		return errors.New("only leaky-relu has a slope")
	case l.Softmax > LogProbabilities:
		return fmt.Errorf("there is no softmax %d", l.Softmax)
	}
	return nil
}

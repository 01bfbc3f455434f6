// Package steps is the JSON in which packed files and network.json both give a
// layer's cap, activation, LayerNorm, residual block and softmax.
package steps

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/millrace-hpc/millrace/sparse"
)

// Both kinds of file are written in the earliest of these formats that can hold them.
const (
	withSteps = 2
	// WithScalesAndClasses adds a scale and shift that are not in the weights, and the names of the classes.
	WithScalesAndClasses = 3
	Newest               = WithScalesAndClasses
)

// Steps are those of one layer. The zero value is a ReLU.
type Steps struct {
	// Cap is nil if there is none.
	Cap        *float64 `json:"cap"`
	Activation string   `json:"activation"`
	// Epsilon is nil if there is no LayerNorm.
	Epsilon  *float64 `json:"layer_norm_epsilon,omitempty"`
	Residual int      `json:"residual,omitempty"`
	Softmax  string   `json:"softmax,omitempty"`
}

var softmaxNames = []string{sparse.Probabilities: "probabilities", sparse.LogProbabilities: "log-probabilities"}

// Of returns the steps of a valid layer.
func Of(l *sparse.Layer) Steps {
	s := Steps{Activation: l.ActivationName(), Residual: l.Residual, Softmax: softmaxNames[l.Softmax]}
	if _, hi := l.Bounds(); !math.IsInf(hi, 1) {
		s.Cap = &hi
	}
	if l.LayerNorm {
		s.Epsilon = new(l.Epsilon)
	}
	return s
}

// Format returns the earliest format that can hold the steps.
func (s Steps) Format() int {
	s.Cap = nil // which every format can hold
	if slices.Contains([]Steps{{}, {Activation: "relu"}, {Activation: "none"}}, s) {
		return 1
	}
	return withSteps
}

// Check returns an error unless the steps, apart from the cap, are valid in a file of some format.
func (s Steps) Check(format int) error {
	s.Cap = nil
	l := sparse.Identity(1)
	if err := cmp.Or(s.Apply(l), l.Validate()); err != nil {
		return err
	}
	if s.Format() > format {
		return errors.New("format 1 has only the activations relu and none, and no other steps; this layer needs format 2")
	}
	return nil
}

// Apply gives a layer the steps.
func (s Steps) Apply(l *sparse.Layer) error {
	if s.Cap != nil {
		l.Cap = *s.Cap
	}
	if err := l.SetActivation(cmp.Or(s.Activation, "relu")); err != nil {
		return fmt.Errorf("activation %w", err)
	}
	softmax := slices.Index(softmaxNames, s.Softmax)
	if softmax < 0 {
		return fmt.Errorf("softmax %.40q is not probabilities or log-probabilities", s.Softmax)
	}
	l.Residual, l.Softmax = s.Residual, sparse.Softmax(softmax)
	if s.Epsilon != nil {
		l.LayerNorm, l.Epsilon = true, *s.Epsilon
	}
	return nil
}

// CheckClasses returns an error unless names, if there are any, name the classes of a layer
// with out neurons. A lone neuron decides between two.
func CheckClasses(names []string, out int) error {
	if len(names) > 0 && len(names) != max(out, 2) {
		return fmt.Errorf("%d output neurons have %d names of classes", out, len(names))
	}
	if slices.ContainsFunc(names, func(name string) bool { return !utf8.ValidString(name) }) {
		return errors.New("the name of a class is not UTF-8")
	}
	return nil
}

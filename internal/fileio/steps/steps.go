// Package steps is the JSON in which packed files and network.json both give a
// layer's cap, activation, LayerNorm, residual block and softmax, or its graph of operations.
package steps

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/sparse"
)

// Both kinds of file are written in the earliest of these formats that can hold them.
const (
	withSteps = 2
	// WithScalesAndClasses adds a scale and shift that are not in the weights, graphs, and the names of the classes and features.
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

// Names are what a network says of its outputs and its inputs.
type Names struct {
	Classes  []string        `json:"classes,omitempty"`
	Features matrix.Features `json:"features,omitempty"`
}

// Any reports whether there are names, which need a later format.
func (n Names) Any() bool { return len(n.Classes) > 0 || len(n.Features) > 0 }

// Check returns an error unless the names fit in inputs and out outputs. A lone output decides between two classes.
func (n Names) Check(in, out int) error {
	texts := slices.Clone(n.Classes)
	for _, f := range n.Features {
		texts = append(append(texts, f.Name), f.Categories...)
	}
	switch {
	case len(n.Classes) > 0 && len(n.Classes) != max(out, 2):
		return fmt.Errorf("%d output neurons have %d names of classes", out, len(n.Classes))
	case len(n.Features) > 0 && len(n.Features) != in:
		return fmt.Errorf("%d inputs have %d features", in, len(n.Features))
	case slices.ContainsFunc(texts, func(text string) bool { return !utf8.ValidString(text) }):
		return errors.New("the name of a class, a feature or a category is not UTF-8")
	}
	return n.Features.Validate()
}

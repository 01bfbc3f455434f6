// Package steps is the JSON in which packed files and network.json both give a
// layer's activation, LayerNorm, residual block and softmax.
package steps

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/sparse"
)

// Newest is the latest format of both kinds of file.
const Newest = 2

// Steps are those of one layer. The zero value is a ReLU.
type Steps struct {
	Activation string `json:"activation"`
	// Epsilon is nil if there is no LayerNorm.
	Epsilon  *float64 `json:"layer_norm_epsilon,omitempty"`
	Residual int      `json:"residual,omitempty"`
	Softmax  string   `json:"softmax,omitempty"`
}

var softmaxNames = []string{sparse.Probabilities: "probabilities", sparse.LogProbabilities: "log-probabilities"}

// Of returns the steps of a valid layer that has no Scale or Shift.
func Of(l *sparse.Layer) Steps {
	s := Steps{Activation: l.ActivationName(), Residual: l.Residual, Softmax: softmaxNames[l.Softmax]}
	if l.LayerNorm {
		s.Epsilon = new(l.Epsilon)
	}
	return s
}

// Format returns the earliest format that can hold the steps.
func (s Steps) Format() int {
	if slices.Contains([]Steps{{}, {Activation: "relu"}, {Activation: "none"}}, s) {
		return 1
	}
	return Newest
}

// Check returns an error unless the steps are valid in a file of some format.
func (s Steps) Check(format int) error {
	l := sparse.Identity(1)
	if err := cmp.Or(s.Apply(l), l.Validate()); err != nil {
		return err
	}
	if s.Format() > format {
		return errors.New("format 1 has only the activations relu and none, and no other steps; this layer needs format 2")
	}
	return nil
}

// Apply gives a layer the steps. Its cap must have been set.
func (s Steps) Apply(l *sparse.Layer) error {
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

package dataflow

import (
	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/internal/program"
)

// Imputed returns which neurons of the model's input may be NaN: those that the steps up to this
// one replace wherever they are, before anything but a copy, a scale or a test for NaN has read them.
func (s *Step) Imputed() []bool {
	order := s.sorted()
	imputed, exposed := make([]bool, order[0].Width), make([]bool, order[0].Width)
	// origins has, for each neuron of a step, the input whose NaN it would be, or -1.
	origins := map[*Step][]int{order[0]: upTo(order[0].Width)}
	mark := func(set []bool, of *Step) {
		for _, origin := range origins[of] {
			if origin >= 0 {
				set[origin] = true
			}
		}
	}
	for _, step := range order[1:] {
		switch first := origins[step.inputs[0]]; {
		case step.affine:
			origins[step] = first
		case step.picks != nil && first != nil:
			origins[step] = picked(first, step.picks, -1)
		case step.joins:
			origins[step] = greater(first, origins[step.inputs[1]])
		case step.isMap(arith.Mask) && step.inputs[0].isNumber() == step.inputs[1]:
			mark(imputed, step.inputs[1])
		case step.isNumber() == nil:
			for _, in := range step.inputs {
				mark(exposed, in)
			}
		}
	}
	mark(exposed, s)
	for i := range imputed {
		imputed[i] = imputed[i] && !exposed[i]
	}
	return imputed
}

func (s *Step) isMap(f arith.Formula) bool { return s.op.Kind == program.Map && s.op.Formula == f }

// isNumber returns the step that this one compares with itself, which is the test for NaN, or nil.
func (s *Step) isNumber() *Step {
	if s.isMap(arith.Equal) && s.inputs[0] == s.inputs[1] {
		return s.inputs[0]
	}
	return nil
}

// greater takes a list that is nil as all -1.
func greater(a, b []int) []int {
	if a == nil || b == nil {
		return append(a, b...)
	}
	both := make([]int, len(a))
	for j := range both {
		both[j] = max(a[j], b[j])
	}
	return both
}

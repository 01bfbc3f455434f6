// Package dataflow turns what a model does to each row into layers. A model is a graph of
// steps, each of which gives one vector a row, and it is cut wherever only one vector passes.
// A stretch that a [sparse.Layer] can describe becomes such layers, by way of package chain.
// Any other becomes a layer that is a graph of operations.
package dataflow

import (
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files/internal/chain"
)

// An Op is an operation whose buffers have yet to be chosen.
type Op = program.Op[*program.Matrix]

// A Step is the model's input, a constant, or one thing that is done to other steps' results.
type Step struct {
	Width int
	// inputs are an operation's Src, then its Dst if it reads that, and then its Index.
	inputs []*Step
	depth  int // the most steps between the model's input and this one

	// A step with inputs has add if a layer can describe it, and otherwise op.
	add func(*chain.Chain)
	op  Op

	values     []float64 // of a constant: one for all neurons, or one each
	picks      []int     // is set if it only copies neurons; -1 stands for a zero
	joins      bool      // it adds two steps that have no neuron in common
	softmax    sparse.Softmax
	negation   *Step
	onlyScales bool           // it is affine, with no shift
	weights    *chain.Weights // of a product or a look-up
	rows       int            // of a look-up's table

	// These tell accuracy.go what the step does to rounding errors.
	gain     float64 // the most that it multiplies an error by, apart from any weights; zero means one
	constant float64 // the greatest that it adds
	affine   bool
	clip     *bounds // is set if it clips to a negative lower bound
}

// Input returns a model's input.
func Input(width int) *Step { return &Step{Width: width} }

// Constant returns the same values for every row: one for all neurons, or one each. They need not be finite.
// An operation may read it, provided that another of its inputs is not constant.
func Constant(values []float64, width int) *Step { return &Step{Width: width, values: values} }

func (s *Step) then(add func(*chain.Chain)) *Step {
	return &Step{Width: s.Width, inputs: []*Step{s}, depth: s.depth + 1, add: add}
}

// Apply runs an operation that has no weights. The inputs are its Src, then its Dst if it reads that, and then its Index.
func Apply(op Op, inputs ...*Step) *Step {
	if x := inputs[0]; op.Kind == program.Reduce && op.Formula == arith.Sum && x.isMap(arith.Multiply) && x.inputs[0] == x.inputs[1] {
		op.Formula, inputs = arith.SumSquares, x.inputs[:1]
	}
	s := &Step{Width: op.Out, inputs: inputs, op: op}
	for _, in := range inputs {
		s.depth = max(s.depth, in.depth+1)
	}
	return s
}

// Map applies a formula that does not read y.
func (s *Step) Map(f arith.Formula, p float64) *Step {
	return Apply(Op{Kind: program.Map, Out: s.Width, Formula: f, P: p}, s)
}

// Combine applies a formula that reads y.
func Combine(f arith.Formula, y, x *Step) *Step {
	if f == arith.Multiply && x.isFew() {
		x, y = y, x
	}
	if f == arith.Multiply && y.isFew() && x.values == nil {
		values, index := y.inputs[0], y.inputs[2]
		return y.withValues(Combine(f, values, Apply(Op{Kind: program.Take, Out: index.Width, Groups: y.op.Groups}, x, index)))
	}
	return Apply(Op{Kind: program.Map, Out: y.Width, Formula: f}, x, y)
}

// isFew reports whether the step is zeros, but for the few places that a top-k chose. A product
// then needs only those places' weights, which repays reading them a row at a time.
func (s *Step) isFew() bool {
	const leastSaving = 8
	if s.op.Kind != program.Scatter || s.op.Formula != arith.Copy {
		return false
	}
	base, index := s.inputs[1], s.inputs[2]
	return base.values != nil && !slices.ContainsFunc(base.values, isNot(0)) &&
		index.op.Kind == program.TopK && index.op.Groups == s.op.Groups && leastSaving*index.Width <= s.Width
}

func (s *Step) withValues(values *Step) *Step { return Apply(s.op, values, s.inputs[1], s.inputs[2]) }

func isNot(y float64) func(float64) bool { return func(x float64) bool { return x != y } }

// Not exchanges the zeros and ones of a step that gives nothing else.
func (s *Step) Not() *Step {
	if s.negation == nil {
		s.negation = Combine(arith.Equal, Constant([]float64{0}, s.Width), s)
		s.negation.negation = s
	}
	return s.negation
}

// Affine returns x·scale + shift. Each is as in [sparse.Layer].
func (s *Step) Affine(scale, shift []float64) *Step {
	if !slices.ContainsFunc(scale, isNot(1)) && !slices.ContainsFunc(shift, isNot(0)) {
		return s
	}
	next := s.then(func(c *chain.Chain) { c.Affine(scale, shift) })
	next.affine, next.gain, next.constant = true, magnitude(scale), magnitude(shift)
	next.onlyScales = next.constant == 0
	return next
}

// BatchNorm is as [chain.Chain.BatchNorm].
func (s *Step) BatchNorm(mean, scale, bias []float64) *Step {
	next := s.then(func(c *chain.Chain) { c.BatchNorm(mean, scale, bias) })
	next.affine, next.gain, next.constant = true, magnitude(scale), magnitude(bias)
	return next
}

// Activate takes a name that [sparse.Layer.SetActivation] is sure to accept.
func (s *Step) Activate(name string) *Step {
	return s.then(func(c *chain.Chain) { _ = c.Activate(name) })
}

// Clip takes a lower bound that is below the upper. An open end is infinite.
func (s *Step) Clip(lo, hi float64) *Step {
	b := bounds{lo, hi}
	switch {
	case math.IsInf(lo, -1) && math.IsInf(hi, 1):
		return s
	case s.isFew() && lo == 0 && s.inputs[0].values == nil:
		return s.withValues(s.inputs[0].Clip(lo, hi))
	case lo >= 0:
		return s.then(b.shifted)
	}
	next := s.then(b.exact)
	next.clip = &b
	return next
}

// Normalise is a LayerNorm of the whole row, with no weight or bias.
func (s *Step) Normalise(epsilon float64) *Step {
	next := s.then(func(c *chain.Chain) { c.Normalise(epsilon) })
	next.gain = 1 / math.Sqrt(epsilon) // for a row with no spread
	return next
}

// Softmax is of the whole row.
func (s *Step) Softmax(kind sparse.Softmax) *Step {
	next := s.then(func(c *chain.Chain) { c.Softmax(kind) })
	next.softmax = kind
	return next
}

// Logits returns the step of which this one is the softmax, or nil.
func (s *Step) Logits() *Step {
	if s.softmax != sparse.Probabilities {
		return nil
	}
	return s.inputs[0]
}

// Multiply is a product that gives out neurons.
func (s *Step) Multiply(out int, w chain.Weights) *Step {
	if groups := max(w.Repeats, 1); s.isFew() && s.op.Groups == groups {
		bias := w.Bias
		if w.Bias, w.Repeats = nil, 0; len(bias) > 1 {
			bias = slices.Repeat(bias, groups)
		}
		return lookUp(s.inputs[0], s.inputs[2], groups, s.Width/groups, out, w).Affine(nil, bias)
	}
	next := s.then(func(c *chain.Chain) { c.Multiply(out, w) })
	next.Width, next.weights, next.constant = out, &w, magnitude(w.Bias)
	return next
}

// LookUp gives a row of a table for each neuron, which holds its index. The table is [rows, columns], as a product's weights are [in, out].
func (s *Step) LookUp(rows, columns int, table chain.Weights) *Step {
	return lookUp(Constant([]float64{1}, s.Width), s, s.Width, rows, s.Width*columns, table)
}

func lookUp(factors, index *Step, groups, rows, out int, table chain.Weights) *Step {
	s := Apply(Op{Kind: program.Lookup, Out: out, Groups: groups}, factors, index)
	s.weights, s.rows = &table, rows
	return s
}

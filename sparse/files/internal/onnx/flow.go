package onnx

import (
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files/internal/chain"
)

// A step is one thing that is done to the rows. Steps form a tree whose root is
// the input, and the network is the path from there to the output.
type step struct {
	before *step
	node   *node
	width  int // that it gives
	add    func(*chain.Chain)

	// entered is set if the step ends a residual block: it is the last one before the block.
	entered *step
	softmax sparse.Softmax

	// These tell accuracy.go what the step does to rounding errors.
	weights  *chain.Weights
	gain     float64 // the most that it multiplies an error by, apart from any weights; zero means one
	constant float64 // the greatest that it adds
	affine   bool
	clip     *bounds // is set if it clips to a negative lower bound, and chooseClips then sets add
}

// A flow is the input rows after some steps, and then a formula of each element.
type flow struct {
	base    *step
	formula formula
	shape   []int // of one row
	integer bool
	// shiftedFirst says that the formula has multiplied out a step such as (x - mean)·scale.
	shiftedFirst bool
	node         *node // that finished the formula
	settled      *step // the step that gives the formula's value, once there is one
}

func flowAt(s *step, shape []int) *flow {
	return &flow{base: s, formula: identity, shape: shape, settled: s}
}

// then adds a step that keeps the width.
func (g *graph) then(before *step, add func(*chain.Chain)) *step {
	g.spend(before.width)
	if before.softmax != 0 {
		before.node.refuse("is followed by node %d, and a softmax can only come last", g.node.number)
	}
	return &step{before: before, node: g.node, width: before.width, add: add}
}

func (g *graph) affine(before *step, scale, shift []float64) *step {
	if !slices.ContainsFunc(scale, func(x float64) bool { return x != 1 }) && !slices.ContainsFunc(shift, func(x float64) bool { return x != 0 }) {
		return before
	}
	s := g.then(before, func(c *chain.Chain) { c.Affine(scale, shift) })
	s.affine, s.gain, s.constant = true, magnitude(scale), magnitude(shift)
	return s
}

func (g *graph) activate(before *step, name string) *step {
	if err := new(sparse.Layer).SetActivation(name); err != nil {
		g.refuse("cannot be run: %v", err)
	}
	return g.then(before, func(c *chain.Chain) { _ = c.Activate(name) }) // which has just been checked
}

func (g *graph) multiply(before *step, out int, w chain.Weights) *step {
	g.checkWidth(out)
	g.spend(before.width * out)
	s := g.then(before, func(c *chain.Chain) { c.Multiply(out, w) })
	s.width, s.weights, s.constant = out, &w, magnitude(w.Bias)
	return s
}

func (g *graph) softmax(before *step, kind sparse.Softmax) *step {
	s := g.then(before, func(c *chain.Chain) { c.Softmax(kind) })
	s.softmax = kind
	return s
}

// settle turns a flow's formula into steps, and returns the last.
func (g *graph) settle(f *flow) *step {
	if f.settled != nil {
		return f.settled
	}
	defer func(current *node) { g.node = current }(g.node)
	g.node = f.node
	form, ok := f.formula.recognise()
	if !ok {
		g.refuse("ends a formula that is none of relu, leaky-relu, gelu, gelu-tanh, silu, tanh and sigmoid")
	}
	if form.name == "" {
		f.settled = g.line(f, form.outer)
	} else {
		f.settled = g.affine(g.activate(g.line(f, form.inner), form.name), form.outer[1:2], form.outer[:1])
	}
	return f.settled
}

// line adds a straight line of a flow's base. If the model took away a large mean before it scaled, so does this.
func (g *graph) line(f *flow, line cubic) *step {
	const large = 32
	shift, scale := line[0], line[1]
	mean := float64(float32(-shift / scale))
	if !f.shiftedFirst || math.Abs(shift) < large || !matrix.Finite(mean) {
		return g.affine(f.base, []float64{scale}, []float64{shift})
	}
	rest := shift + float64(mean*scale) // The conversion forbids a fused multiply-add.
	return g.affine(g.affine(f.base, nil, []float64{-mean}), []float64{scale}, []float64{rest})
}

// over returns a flow as a formula of what a step gives, if it is one.
func (f *flow) over(s *step) (formula, bool) {
	if f.settled == s {
		return identity, true
	}
	return f.formula, f.base == s
}

// sum returns the end of the residual block that adds two steps, of which one must lead to the other.
func (g *graph) sum(a, b *step) *step {
	if !g.leads(a, b) {
		if a, b = b, a; !g.leads(a, b) {
			g.refuse("adds two branches, and a residual block can only add its own input")
		}
	}
	for s := b; s != a; s = s.before {
		if s.entered != nil {
			g.refuse("ends a residual block that overlaps that of node %d", s.node.number)
		}
	}
	s := g.then(b, (*chain.Chain).Close)
	s.entered = a
	return s
}

// leads reports whether the path to b goes through a.
func (g *graph) leads(a, b *step) bool {
	for s := b.before; s != nil; s = s.before {
		if g.spend(1); s == a {
			return true
		}
	}
	return false
}

// chain returns the layers that lead to a step.
func (s *step) chain() *chain.Chain {
	var path []*step
	opens := map[*step]bool{}
	root := s
	for ; root.before != nil; root = root.before {
		path, opens[root.entered] = append(path, root), true
	}
	c := chain.New(root.width)
	if len(path) == 0 {
		c.Affine(nil, nil)
	}
	slices.Reverse(path)
	chooseClips(path)
	for i, s := range path {
		if opens[s.before] {
			c.Open()
		}
		s.add(c)
		if i == 0 && scalesExactSums(path) {
			c.Break()
		}
	}
	return c
}

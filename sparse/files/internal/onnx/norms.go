package onnx

import (
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/sparse/files/internal/chain"
)

// A moment is a stage on the way to a LayerNorm, which before opset 17 takes several nodes.
type moment struct {
	kind    momentKind
	of      *step
	shape   []int
	epsilon float64
}

type momentKind int

const (
	mean      momentKind = iota // of each row
	centred                     // x - mean
	squared                     // centred²
	variance                    // the mean of squared, plus epsilon
	deviation                   // √variance
)

func (m moment) next(kind momentKind, epsilon float64) *moment {
	m.kind, m.epsilon = kind, m.epsilon+epsilon
	return &m
}

// moments returns the node's two inputs if they are these moments of the same rows, and otherwise nils.
func (g *graph) moments(first, second momentKind) (a, b *moment) {
	a, aOK := g.input(0).(*moment)
	b, bOK := g.input(1).(*moment)
	if !aOK || !bOK || a.kind != first || b.kind != second || a.of != b.of || !slices.Equal(a.shape, b.shape) {
		return nil, nil
	}
	return a, b
}

func reduceMean(g *graph) value {
	g.require("keepdims", 1)
	g.ignore("noop_with_empty_axes") // since there must be axes
	m, ok := g.input(0).(*moment)
	if ok && m.kind == squared {
		m = m.next(variance, 0)
	} else {
		m = &moment{kind: mean, of: g.settle(g.flow(0)), shape: g.flow(0).shape}
	}
	axes := g.axes(len(m.shape) + 1)
	if len(axes) == 0 || axes[len(axes)-1]-axes[0] != len(axes)-1 {
		g.refuse("takes a mean that is not that of each row")
	}
	g.requireWholeRows(m.shape, axes[0], axes[0]+len(axes))
	return m
}

func sqrt(g *graph) value {
	switch v := g.input(0).(type) {
	case *constant:
		return constantOf(mapped(g.elements(v), math.Sqrt), false, v.shape...)
	case *moment:
		if v.kind == variance {
			return v.next(deviation, 0)
		}
	}
	g.refuse("can be run only as part of a LayerNorm")
	return nil
}

func (g *graph) normalise(before *step, epsilon float64) *step {
	if !(epsilon >= 0) || math.IsInf(epsilon, 1) {
		g.refuse("has the epsilon %v", epsilon)
	}
	s := g.then(before, func(c *chain.Chain) { c.Normalise(epsilon) })
	s.gain = 1 / math.Sqrt(epsilon) // for a row with no spread
	return s
}

const defaultEpsilon = float64(float32(1e-5))

func layerNormalization(g *graph) value {
	g.ignore("stash_type")
	x := g.flow(0)
	rank := len(x.shape) + 1
	g.requireWholeRows(x.shape, g.axis(g.number("axis", -1), rank), rank)
	var shift []float64
	if g.has(2) {
		shift = g.perNeuron(g.constant(2), x.shape)
	}
	s := g.normalise(g.settle(x), g.number("epsilon", defaultEpsilon))
	return flowAt(g.affine(s, g.perNeuron(g.constant(1), x.shape), shift), x.shape)
}

func batchNormalization(g *graph) value {
	g.ignore("momentum")
	if g.number("training_mode", 0) != 0 || len(g.node.outputs) > 1 {
		g.refuse("is in training mode; call model.eval() before exporting")
	}
	x := g.flow(0)
	if len(x.shape) == 0 {
		g.refuse("is given rows with no channels")
	}
	// Each parameter has a value for each channel, which is the first axis of a row.
	channels := slices.Concat(x.shape[:1], slices.Repeat([]int{1}, len(x.shape)-1))
	var p [4][]float64
	for i := range p {
		if p[i] = g.finite(g.constant(i + 1)); len(p[i]) != channels[0] {
			g.refuse("has a parameter of %d values for %d channels", len(p[i]), channels[0])
		}
	}
	scale, err := chain.NormScale(p[0], p[3], g.number("epsilon", defaultEpsilon))
	if err != nil {
		g.refuse("cannot be run: %v", err)
	}
	each := func(values []float64) []float64 {
		values = g.broadcast(values, channels, x.shape)
		return slices.Repeat(values, count(x.shape)/len(values))
	}
	mean, scale, bias := each(p[2]), each(scale), each(p[1])
	s := g.then(g.settle(x), func(c *chain.Chain) { c.BatchNorm(mean, scale, bias) })
	s.affine, s.gain, s.constant = true, magnitude(scale), magnitude(bias)
	return flowAt(s, x.shape)
}

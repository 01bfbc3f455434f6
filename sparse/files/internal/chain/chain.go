// Package chain gathers the steps of a model, as a framework lists them, into
// layers. It reads no weights until a layer is asked for, so that a rank holds
// only its own.
package chain

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/millrace-hpc/millrace/internal/layout"
	"github.com/millrace-hpc/millrace/sparse"
)

// A phase is how far a layer has got through the steps of a [sparse.Layer].
type phase int

const (
	empty phase = iota
	prepared
	multiplied
	activated
	capped
	summed
	finished
)

// A Chain is the layers so far. A step joins the last layer if that has a place
// for it, and otherwise begins another.
type Chain struct {
	links  []*link
	width  int
	phase  phase // of the last link
	opener int   // the first link of the latest residual block
}

// A link is a layer whose product has yet to be made.
type link struct {
	// outline has the shape, and all that follows the bias.
	outline sparse.Layer
	// parts are the linear layers that fuse into the product.
	parts []func(context.Context) (*sparse.Layer, error)
}

// New returns an empty chain that takes width neurons.
func New(width int) *Chain { return &Chain{width: width, phase: finished} }

// reach returns the link for a step that may follow any phase up to latest.
func (c *Chain) reach(latest, next phase) *link {
	if c.phase > latest {
		c.links, c.phase = append(c.links, &link{outline: sparse.Layer{In: c.width, Out: c.width, Linear: true}}), empty
	}
	c.phase = max(c.phase, next)
	return c.links[len(c.links)-1]
}

// Normalise adds a LayerNorm with no weight or bias.
func (c *Chain) Normalise(epsilon float64) {
	c.diagonal(c.reach(empty, prepared), func(l *sparse.Layer) { l.LayerNorm, l.Epsilon = true, epsilon })
}

// Affine adds x·scale + shift. Each is as in [sparse.Layer].
func (c *Chain) Affine(scale, shift []float64) {
	c.diagonal(c.reach(multiplied, prepared), func(l *sparse.Layer) { l.Scale, l.Shift = scale, shift })
}

func (c *Chain) diagonal(to *link, set func(*sparse.Layer)) {
	width := c.width
	to.parts = append(to.parts, func(context.Context) (*sparse.Layer, error) {
		l := sparse.Identity(width)
		set(l)
		return l, nil
	})
}

// Multiply adds a product with weights that give out neurons.
func (c *Chain) Multiply(out int, w Weights) {
	l, in := c.reach(prepared, multiplied), c.width
	l.parts = append(l.parts, func(ctx context.Context) (*sparse.Layer, error) {
		return w.layer(in, out, func(edges int) error {
			// A scale before the product, and each step after it, is fused into a new copy of the weights.
			const weightBytes, mostCopies = 8, 3
			return layout.Admit(ctx, layout.Size{In: in, Out: out, Edges: edges, Scratch: min(len(l.parts)-1, mostCopies) * weightBytes * edges})
		})
	})
	c.width, l.outline.Out = out, out
}

// Activate adds an activation, by a name that [sparse.Layer.SetActivation] takes.
func (c *Chain) Activate(name string) error {
	return c.reach(multiplied, activated).outline.SetActivation(name)
}

// Cap adds min(x, limit), for a positive limit.
func (c *Chain) Cap(limit float64) { c.reach(activated, capped).outline.Cap = limit }

// Open begins a residual block, which must get a step before it is closed.
func (c *Chain) Open() { c.phase, c.opener = finished, len(c.links) }

// Close ends a residual block, adding what entered it.
func (c *Chain) Close() {
	c.links[c.opener].outline.Residual, c.phase = len(c.links)-c.opener, summed
}

// Softmax adds a softmax.
func (c *Chain) Softmax(kind sparse.Softmax) { c.reach(summed, finished).outline.Softmax = kind }

// Len returns the number of layers.
func (c *Chain) Len() int { return len(c.links) }

// Outline returns layer i without its edges, its bias and what comes before them.
func (c *Chain) Outline(i int) sparse.Layer { return c.links[i].outline }

// Layer reads layer i.
func (c *Chain) Layer(ctx context.Context, i int) (*sparse.Layer, error) {
	l := c.links[i].outline
	product := sparse.Stack{}
	for _, part := range c.links[i].parts {
		next, err := part(ctx)
		if err != nil {
			return nil, fmt.Errorf("layer %d: %w", i+1, err)
		}
		if product, err = sparse.Fuse(append(product, next)); err != nil {
			return nil, fmt.Errorf("layer %d: %w", i+1, cause(err))
		}
	}
	if len(product) == 0 {
		product = sparse.Stack{sparse.Identity(l.In)}
	}
	if len(product) > 1 {
		return nil, fmt.Errorf("layer %d: its steps do not fuse", i+1)
	}
	p := product[0]
	l.Start, l.Source, l.Weight, l.Bias, l.LayerNorm, l.Epsilon = p.Start, p.Source, p.Weight, p.Bias, p.LayerNorm, p.Epsilon
	return &l, nil
}

// cause drops the number by which Fuse knows a part, which is not that of the layer.
func cause(err error) error {
	if inner := errors.Unwrap(err); inner != nil {
		return inner
	}
	return err
}

// BatchNorm returns the scale and shift of (x - mean)/√(variance + epsilon)·weight + bias.
func BatchNorm(weight, bias, mean, variance []float64, epsilon float64) (scale, shift []float64, _ error) {
	scale, shift = make([]float64, len(mean)), make([]float64, len(mean))
	for j := range mean {
		if !(variance[j]+epsilon > 0) {
			return nil, nil, fmt.Errorf("variance %d is %v", j, variance[j])
		}
		scale[j] = weight[j] / math.Sqrt(variance[j]+epsilon)
		// The conversion forbids a fused multiply-add, so all architectures get the same bits.
		shift[j] = bias[j] - float64(mean[j]*scale[j])
	}
	return scale, shift, nil
}

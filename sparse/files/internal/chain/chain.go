// Package chain gathers the steps of a model, as a framework lists them, into
// layers. It reads no weights until a layer is asked for, so that a rank holds
// only its own.
package chain

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/millrace-hpc/millrace/internal/memory"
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
	parts []func(memory.Admit) (*sparse.Layer, error)
	// productAt is the number, from 1, of the part that has the weights, or 0 if all are diagonal.
	productAt int
	// graph, if not nil, reads the whole layer.
	graph func(memory.Admit) (*sparse.Layer, error)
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
	to.parts = append(to.parts, func(memory.Admit) (*sparse.Layer, error) {
		l := sparse.Identity(width)
		set(l)
		return l, nil
	})
}

// BatchNorm adds (x - mean)·scale + bias, where each has a value for every neuron.
// The mean stays apart from the bias, which a large one would swamp.
func (c *Chain) BatchNorm(mean, scale, bias []float64) {
	c.diagonal(c.reach(multiplied, prepared), func(l *sparse.Layer) {
		l.Weight, l.Bias, l.Shift = scale, bias, make([]float64, len(mean))
		floats.ScaleTo(l.Shift, -1, mean)
	})
}

// Multiply adds a product with weights that give out neurons.
func (c *Chain) Multiply(out int, w Weights) {
	l, in := c.reach(prepared, multiplied), c.width
	l.parts = append(l.parts, func(admit memory.Admit) (*sparse.Layer, error) {
		return w.layer(in, out, func(edges int) error {
			// A scale before the product, and each step after it, is fused into a new copy of the weights.
			const weightBytes, mostCopies = 8, 3
			return admit(memory.LayerSize{In: in, Out: out, Edges: edges, Scratch: min(len(l.parts)-1, mostCopies) * weightBytes * edges})
		})
	})
	c.width, l.outline.Out, l.productAt = out, out, len(l.parts)
}

// Graph adds a layer that is a graph of operations, and gives out neurons. No other step joins it.
func (c *Chain) Graph(out int, read func(memory.Admit) (*sparse.Layer, error)) {
	c.links = append(c.links, &link{outline: sparse.Layer{In: c.width, Out: out}, graph: read})
	c.width, c.phase = out, finished
}

// Activate adds an activation, by a name that [sparse.Layer.SetActivation] takes.
func (c *Chain) Activate(name string) error {
	return c.reach(multiplied, activated).outline.SetActivation(name)
}

// Cap adds min(x, limit), for a positive limit.
func (c *Chain) Cap(limit float64) { c.reach(activated, capped).outline.Cap = limit }

// Break makes the next step begin a layer.
func (c *Chain) Break() { c.phase = finished }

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

// Width returns the number of neurons that the first layer takes.
func (c *Chain) Width() int { return c.links[0].outline.In }

// Outline returns layer i without its edges, its bias and what comes before them.
func (c *Chain) Outline(i int) sparse.Layer { return c.links[i].outline }

// mostPasses bounds how often a layer's weights are scaled. Further steps are first merged with each other.
const mostPasses = 16

// Layer reads layer i.
func (c *Chain) Layer(i int, admit memory.Admit) (*sparse.Layer, error) {
	l, err := c.Part(i, admit)
	if err != nil {
		return nil, fmt.Errorf("layer %d: %w", i+1, err)
	}
	return l, nil
}

// Part is Layer for a chain that lies within a layer, so its error has no number.
func (c *Chain) Part(i int, admit memory.Admit) (*sparse.Layer, error) {
	if read := c.links[i].graph; read != nil {
		return read(admit)
	}
	l := c.links[i].outline
	p, err := c.links[i].fuse(admit)
	if err != nil {
		return nil, err
	}
	l.Start, l.Source, l.Weight, l.Bias = p.Start, p.Source, p.Weight, p.Bias
	l.LayerNorm, l.Epsilon, l.Scale, l.Shift = p.LayerNorm, p.Epsilon, p.Scale, p.Shift
	return &l, nil
}

// fuse gives Fuse the parts together, since it weighs a shift against the final weights.
func (l *link) fuse(admit memory.Admit) (*sparse.Layer, error) {
	var parts sparse.Stack
	run := 0 // where the latest run of diagonal parts begins
	for k, part := range l.parts {
		next, err := part(admit)
		if err != nil {
			return nil, err
		}
		if parts = append(parts, next); k+1 == l.productAt {
			run = len(parts)
		} else if len(parts)-run > mostPasses {
			merged, err := Fuse(parts[run:]...)
			if err != nil {
				return nil, err
			}
			parts = append(parts[:run], merged)
		}
	}
	if len(parts) == 0 {
		return sparse.Identity(l.outline.In), nil
	}
	return Fuse(parts...)
}

// Fuse is [sparse.Fuse] for the parts of one layer. Its error leaves out the number of the part, which is not that of the layer.
func Fuse(parts ...*sparse.Layer) (*sparse.Layer, error) {
	fused, err := sparse.Fuse(parts)
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err)
	}
	if len(fused) > 1 {
		return nil, errors.New("its steps do not fuse")
	}
	return fused[0], nil
}

// NormScale returns a batch norm's weight/√(variance + epsilon).
func NormScale(weight, variance []float64, epsilon float64) ([]float64, error) {
	scale := make([]float64, len(weight))
	for j := range scale {
		if !(variance[j]+epsilon > 0) {
			return nil, fmt.Errorf("variance %d is %v", j, variance[j])
		}
		scale[j] = weight[j] / math.Sqrt(variance[j]+epsilon)
	}
	return scale, nil
}

package onnx

import (
	"fmt"
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/sparse/files/internal/chain"
)

// A constant is a tensor that does not depend on the inputs' values.
type constant struct {
	name    string
	shape   []int
	integer bool
	// read fills dst with the stored elements from first on. It is nil for texts.
	read func(dst []float64, first int)
	// float32s are the bytes of the same elements, if the file holds them as float32.
	float32s []byte
	// transposed says that a matrix is stored by columns.
	transposed bool
	depth      int // of the arithmetic that each read repeats
	texts      []string
}

// anyRows stands for the number of rows in a constant that holds a shape.
var anyRows = math.NaN()

func constantOf(values []float64, integer bool, shape ...int) *constant {
	return &constant{shape: shape, integer: integer, read: func(dst []float64, first int) { copy(dst, values[first:]) }}
}

// elements reads all of a constant, in C order.
func (g *graph) elements(c *constant) []float64 {
	if c.read == nil {
		g.refuse("is given text where it needs numbers")
	}
	g.spend(count(c.shape) * (c.depth + 1))
	values := make([]float64, count(c.shape))
	if c.read(values, 0); !c.transposed {
		return values
	}
	flipped, rows, cols := make([]float64, len(values)), c.shape[0], c.shape[1]
	for k := range flipped {
		flipped[k] = values[k%cols*rows+k/cols]
	}
	return flipped
}

// finite is elements for what becomes part of a layer.
func (g *graph) finite(c *constant) []float64 {
	values := g.elements(c)
	if k := slices.IndexFunc(values, func(x float64) bool { return !matrix.Finite(x) }); k >= 0 {
		g.refuse("is given a constant whose element %d %s", k, matrix.NotFinite(values[k]))
	}
	return values
}

func (g *graph) scalar(c *constant) float64 {
	if count(c.shape) != 1 {
		g.refuse("is given a constant of shape %v, where only a single number can be run", c.shape)
	}
	return g.elements(c)[0]
}

// broadcast returns a constant's value for each element of a shape, or just one if it has one.
func (g *graph) broadcast(values []float64, from, to []int) []float64 {
	fits := len(from) <= len(to)
	for i := 0; fits && i < len(from); i++ {
		fits = from[i] == 1 || from[i] == to[len(to)-len(from)+i]
	}
	if !fits {
		g.refuse("is given a constant of shape %v, which is not the same for each row of shape %v", from, to[min(1, len(to)):])
	}
	if len(values) == 1 {
		return values
	}
	g.spend(count(to))
	all := make([]float64, count(to))
	for k := range all {
		at, stride, rest := 0, 1, k
		for i := range from {
			side := to[len(to)-1-i]
			if from[len(from)-1-i] > 1 {
				at, stride = at+rest%side*stride, stride*side
			}
			rest /= side
		}
		all[k] = values[at]
	}
	return all
}

// perNeuron returns a constant's value for each neuron of a flow, or one for them all.
func (g *graph) perNeuron(c *constant, rowShape []int) []float64 {
	return g.broadcast(g.finite(c), c.shape, append([]int{1}, rowShape...))
}

// combine applies an operation to each pair of elements. Weights and their mask stay unread.
func (g *graph) combine(a, b *constant, op func(x, y float64) float64) *constant {
	const maxDepth = 4
	if count(a.shape) < count(b.shape) || count(a.shape) == count(b.shape) && len(a.shape) < len(b.shape) {
		return g.combine(b, a, func(y, x float64) float64 { return op(x, y) })
	}
	c := *a
	c.integer, c.depth, c.float32s = a.integer && b.integer, a.depth+b.depth+1, nil
	if slices.Equal(a.shape, b.shape) && a.transposed == b.transposed && a.read != nil && b.read != nil && c.depth <= maxDepth {
		c.read = func(dst []float64, first int) {
			other := make([]float64, len(dst))
			a.read(dst, first)
			b.read(other, first)
			for k := range dst {
				dst[k] = op(dst[k], other[k])
			}
		}
		return &c
	}
	values, other := g.elements(a), g.broadcast(g.elements(b), b.shape, a.shape)
	for k := range values {
		values[k] = op(values[k], other[min(k, len(other)-1)])
	}
	return constantOf(values, c.integer, a.shape...)
}

// weights returns a matrix of [in, out], times a factor, for a product.
func (c *constant) weights(factor float64, bias []float64) chain.Weights {
	float32s := c.float32s
	if factor != 1 {
		float32s = nil
	}
	return chain.Weights{ByInput: !c.transposed, Bias: bias, Float32s: float32s, Row: func(dst []float64, i int) error {
		c.read(dst, i*len(dst))
		for j := range dst {
			if dst[j] *= factor; !matrix.Finite(dst[j]) {
				return fmt.Errorf("element [%d, %d] of tensor %.100q %s", i, j, c.name, matrix.NotFinite(dst[j]))
			}
		}
		return nil
	}}
}

func (c *constant) transpose() *constant {
	t := *c
	t.shape, t.transposed = []int{c.shape[1], c.shape[0]}, !c.transposed
	return &t
}

// classNames returns a list of classes as text.
func classNames(numbers []float64, texts []string) []string {
	names := slices.Clone(texts)
	for _, x := range numbers {
		names = append(names, matrix.Label(x))
	}
	return names
}

package onnx

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/sparse/files/internal/chain"
)

// A constant is the elements of a tensor that does not depend on the inputs' values. It has read, entries or texts.
type constant struct {
	name string
	// read fills dst with the stored elements from first on.
	read func(dst []float64, first int)
	// float32s are the bytes of the same elements, if the file holds them as float32.
	float32s []byte
	// entries yields the place and value of so many stored elements, in ascending order. The rest are zero.
	entries iter.Seq2[int, float64]
	stored  int
	texts   []string

	transposed bool // it is a matrix that is stored by columns
	uniform    bool // it is one number, broadcast
	counted    bool // it comes from a shape, so it may hold the number of rows
	depth      int  // of the arithmetic that each read repeats
}

func constantOf(values []float64, element int, shape ...int) *value {
	return &value{shape: shape, element: element, data: &constant{read: func(dst []float64, first int) { copy(dst, values[first:]) }}}
}

func num(x float64) *value { return constantOf([]float64{x}, 0) }

func floatsOf(ints []int) []float64 {
	all := make([]float64, len(ints))
	for i, x := range ints {
		all[i] = float64(x)
	}
	return all
}

// elements reads all of a constant, in C order.
func (g *graph) elements(v *value) []float64 {
	c := v.data
	if c.read == nil && c.entries == nil {
		g.refuse("is given text where it needs numbers")
	}
	g.spend(g.width(v) * (c.depth + 1))
	values := make([]float64, g.width(v))
	if c.read != nil {
		c.read(values, 0)
	} else {
		c.entries(func(at int, x float64) bool { values[at] = x; return true })
	}
	if !c.transposed {
		return values
	}
	flipped, rows, cols := make([]float64, len(values)), v.shape[0], v.shape[1]
	for k := range flipped {
		flipped[k] = values[k%cols*rows+k/cols]
	}
	return flipped
}

const usesRows = "computes with the number of rows, and each row must be treated alone"

// numbers is elements for anything but a shape.
func (g *graph) numbers(v *value) []float64 {
	values := g.elements(v)
	if v.data.counted && slices.ContainsFunc(values, countsRows) {
		g.refuse(usesRows)
	}
	return values
}

func (g *graph) finite(values []float64) []float64 {
	if k := slices.IndexFunc(values, func(x float64) bool { return !matrix.Finite(x) }); k >= 0 {
		g.refuse("is given a constant whose element %d %s", k, matrix.NotFinite(values[k]))
	}
	return values
}

func (g *graph) whole(values []float64) []int {
	const most = 1 << 61 // which stands for the greatest int64
	all := make([]int, len(values))
	for i, x := range g.finite(values) {
		all[i] = int(min(max(x, -most), most))
	}
	return all
}

func (g *graph) ints(v *value) []int { return g.whole(g.numbers(v)) }

func (g *graph) isScalar(v *value) bool { return v.flow == nil && count(v.shape) == 1 }

func (g *graph) scalar(v *value) float64 {
	if !g.isScalar(v) {
		g.refuse("is given a constant of shape %s, where it needs a single number", show(v.shape))
	}
	return g.numbers(v)[0]
}

// perNeuron returns a constant's value for each element of a row of some shape, or just one if it has one.
func (g *graph) perNeuron(v *value, shape []int) []float64 {
	if g.isScalar(v) || v.data.uniform {
		return g.numbers(v.as(nil).stored())
	}
	return g.numbers(g.expanded(v, shape))
}

// stored returns a constant with its elements in the order in which they are stored.
func (v value) stored() *value {
	c := *v.data
	c.transposed, v.data = false, &c
	return &v
}

// folded applies an operation to each pair of elements of two constants.
func (g *graph) folded(a, b *value, exact func(x, y float64) float64) *value {
	op, shape, element := exact, g.common(a.shape, b.shape), cmp.Or(a.element, b.element)
	if g.literal[g.node] && element == floatElement {
		op = func(x, y float64) float64 { return float64(float32(exact(x, y))) }
	}
	if c := g.unread(a, b, shape, op); c != nil {
		return &value{shape: shape, element: element, data: c}
	}
	if c := g.unread(b, a, shape, func(y, x float64) float64 { return op(x, y) }); c != nil {
		return &value{shape: shape, element: element, data: c}
	}
	values, others, counted := g.elements(g.expanded(a, shape)), g.elements(g.expanded(b, shape)), a.data.counted || b.data.counted
	for k, x := range values {
		if values[k] = op(x, others[k]); !counted || !countsRows(x) && !countsRows(others[k]) {
			continue
		}
		// A multiple of the number of rows is a size, and anything else would hold only for the stand-in.
		for _, rows := range []float64{1, 3, 1 << 32} {
			if op(withRows(x, rows), withRows(others[k], rows)) != withRows(values[k], rows) {
				g.refuse(usesRows)
			}
		}
	}
	v := constantOf(values, element, shape...)
	v.data.counted, v.data.name = counted, cmp.Or(a.data.name, b.data.name)
	return v
}

// unread is folded for weights a, which stay in their file until their layer is read. b must be
// a mask, or a scale along consecutive axes that leaves sparse weights sparse. Otherwise it returns nil.
func (g *graph) unread(a, b *value, shape []int, op func(x, y float64) float64) *constant {
	const maxDepth = 4
	first, second, c := a.data, b.data, *a.data
	c.depth, c.float32s, c.uniform = first.depth+second.depth+1, nil, first.uniform && g.isScalar(b)
	if !slices.Equal(a.shape, shape) || count(shape) <= 1 || first.counted || second.counted || c.depth > maxDepth || first.texts != nil {
		return nil
	}
	if slices.Equal(b.shape, shape) {
		if first.read == nil || second.read == nil || first.transposed != second.transposed {
			return nil
		}
		c.read = func(dst []float64, from int) {
			others := make([]float64, len(dst))
			first.read(dst, from)
			second.read(others, from)
			for k := range dst {
				dst[k] = op(dst[k], others[k])
			}
		}
		return &c
	}

	sides, begin, end := padded(b.shape, len(shape)), 0, len(shape)
	for begin < end && sides[begin] == 1 {
		begin++
	}
	for begin < end && sides[end-1] == 1 {
		end--
	}
	if !slices.Equal(sides[begin:end], shape[begin:end]) || first.transposed && begin < end {
		return nil
	}
	others, stride := g.elements(b), count(shape[end:])
	if first.read != nil {
		c.read = func(dst []float64, from int) {
			first.read(dst, from)
			for k := range dst {
				dst[k] = op(dst[k], others[(from+k)/stride%len(others)])
			}
		}
		return &c
	}
	if first.entries == nil || slices.ContainsFunc(others, func(y float64) bool { return op(0, y) != 0 }) {
		return nil
	}
	c.entries = func(yield func(int, float64) bool) {
		first.entries(func(at int, x float64) bool { return yield(at, op(x, others[at/stride%len(others)])) })
	}
	return &c
}

// weights returns a constant matrix of [in, out], times a factor, for so many products or for a look-up.
func (g *graph) weights(v *value, factor float64, repeats int) chain.Weights {
	c, cols := v.data, v.shape[1]
	if g.checkWidth(v.shape[0]); c.counted || c.read == nil && c.entries == nil {
		g.numbers(v) // which refuses what is no weight
	}
	if g.checkWidth(cols); c.transposed {
		cols = v.shape[0]
	}
	w := chain.Weights{ByInput: !c.transposed, Repeats: repeats}
	if c.entries != nil {
		g.spend(c.stored*repeats + v.shape[0])
		w.Entries = func(yield func(chain.Entry) bool) {
			c.entries(func(at int, x float64) bool {
				return yield(chain.Entry{Row: at / cols, Column: at % cols, Weight: x * factor})
			})
		}
		return w
	}
	if g.spend(count([]int{count(v.shape), repeats})); factor == 1 {
		w.Float32s = c.float32s
	}
	w.Row = func(dst []float64, i int) error {
		c.read(dst, i*len(dst))
		for j := range dst {
			if dst[j] *= factor; math.IsNaN(dst[j] * 0) {
				return fmt.Errorf("element [%d, %d] of tensor %.100q %s", i, j, c.name, matrix.NotFinite(dst[j]))
			}
		}
		return nil
	}
	return w
}

func constantNode(g *graph) *value {
	if t := cmp.Or(g.attribute("value").tensor, g.attribute("sparse_value").tensor); t != nil {
		return g.constantFrom(t)
	}
	for _, name := range []string{"value_float", "value_int", "value_string"} {
		if v := g.list(name); count(v.shape) == 1 {
			return v.as(nil)
		}
		if g.node.attributes[name+"s"] != nil {
			return g.list(name + "s")
		}
	}
	g.refuse("holds nothing")
	return nil
}

func constantOfShape(g *graph) *value {
	fill := num(0).typed(floatElement)
	if t := g.attribute("value").tensor; t != nil {
		fill = g.constantFrom(t)
	}
	return g.expanded(num(g.scalar(fill)).typed(fill.element), g.givenShape(0))
}

func rangeOf(g *graph) *value {
	start, limit, delta := g.scalar(g.constant(0)), g.scalar(g.constant(1)), g.scalar(g.constant(2))
	n := max(g.whole([]float64{math.Ceil((limit - start) / delta)})[0], 0)
	g.spend(n)
	values := make([]float64, n)
	for i := range values {
		values[i] = start + float64(float64(i)*delta)
	}
	return constantOf(values, g.input(0).element, n)
}

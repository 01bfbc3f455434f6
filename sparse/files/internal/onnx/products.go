package onnx

import (
	"slices"

	"gonum.org/v1/gonum/mat"
)

// product multiplies the last axis of x by a constant matrix of [in, out] and by a factor. It adds a bias, which may be nil.
func (g *graph) product(x, w *value, factor float64, bias []float64) *value {
	last := g.axis(x, -1)
	in := x.shape[last]
	if len(w.shape) != 2 || w.shape[0] != in || count(w.shape) < 1 || g.width(x) == 0 || x.isInteger() {
		g.refuse("multiplies the shape %s by weights of shape %s, and needs floats that fit", show(x.shape), show(w.shape))
	}
	shape, repeats := replaced(x.shape, last, w.shape[1]), g.width(x)/in
	if x.flow != nil {
		weights := g.weights(w, factor, repeats)
		weights.Bias, g.repeats = bias, g.repeats || repeats > 1
		return g.at(g.step(x).Multiply(g.elementsIn(shape), weights), shape, x.element)
	}
	const termsPerNumber = 64 // since a term of a sum takes no memory
	g.spend(count([]int{g.elementsIn(shape), 1 + in/termsPerNumber}))
	y, rows, weights := mat.NewDense(repeats, w.shape[1], nil), g.numbers(x), g.numbers(w)
	for k, a := range rows {
		sums := y.RawRowView(k / in)
		for j, weight := range weights[k%in*len(sums):][:len(sums)] {
			sums[j] += float64(a * weight) // The conversion forbids a fused multiply-add, so all architectures get the same bits.
		}
	}
	return g.mul(constantOf(y.RawMatrix().Data, x.element, shape...), num(factor))
}

// flipped exchanges the last two axes, if there are two.
func (g *graph) flipped(x *value) *value {
	if len(x.shape) < 2 {
		return x
	}
	return g.swapped(x, len(x.shape)-2)
}

// matMul is numpy.matmul, times a factor.
func (g *graph) matMul(a, b *value, factor float64) *value {
	isMatrix := func(v *value) bool { return v.flow == nil && count(v.shape[:len(v.shape)-2]) == 1 }
	switch rank := len(b.shape); {
	case len(a.shape) == 0 || rank == 0:
		g.refuse("multiplies a single number")
	case len(a.shape) == 1 && rank > 1:
		y := g.matMul(g.reshaped(a, []int{1, -1}), b, factor)
		return g.reshaped(y, sizes(replaced(y.shape, len(y.shape)-2)))
	case rank == 1:
		y := g.matMul(a, g.reshaped(b, []int{-1, 1}), factor)
		return g.reshaped(y, sizes(y.shape[:len(y.shape)-1]))
	case isMatrix(b):
		return g.product(g.reshaped(a, padded(sizes(a.shape), rank)), g.reshaped(b, b.shape[rank-2:]), factor, nil)
	case isMatrix(a):
		return g.flipped(g.matMul(g.flipped(b), g.flipped(a), factor))
	case a.flow == nil || b.flow == nil:
		g.refuse("multiplies by a stack of matrices; write it as one linear layer, or as one for each")
	case a.shape[len(a.shape)-2] != 1 && b.shape[rank-1] != 1 || isRows(a.shape[len(a.shape)-1]):
		g.refuse("multiplies two matrices that both come from the inputs, as attention does, and so mixes rows or positions")
	}
	// One side is a vector, as in a dot product or a weighted sum of experts.
	terms := g.mul(g.reshaped(a, append(sizes(a.shape), 1)), g.reshaped(b, slices.Insert(sizes(b.shape), len(b.shape)-2, 1)))
	axis := g.axis(terms, -2)
	return g.mul(g.reshaped(g.sum(terms, []int{axis}), sizes(replaced(terms.shape, axis))), num(factor))
}

// factors returns the node's first two inputs, transposed as it says.
func (g *graph) factors() (a, b *value) {
	if a, b = g.input(0), g.input(1); g.number("transA", 0) != 0 {
		a = g.flipped(a)
	}
	if g.number("transB", 0) != 0 {
		b = g.flipped(b)
	}
	return a, b
}

func gemm(g *graph) *value {
	g.ignore("broadcast") // which allowed, before opset 7, what is now always allowed
	a, b := g.factors()
	alpha, beta := g.number("alpha", 1), g.number("beta", 1)
	if !g.has(2) {
		return g.matMul(a, b, alpha)
	}
	c := g.input(2)
	if a.flow == nil || b.flow != nil || c.flow != nil || len(b.shape) != 2 || len(c.shape) > 1 && c.shape[0] != 1 {
		return g.add(g.matMul(a, b, alpha), g.mul(c, num(beta)))
	}
	g.checkWidth(b.shape[1])
	return g.product(a, b, alpha, each(g.finite(g.perNeuron(c, []int{1, b.shape[1]})), func(x float64) float64 { return x * beta }))
}

// fusedGemm is what ONNX Runtime's optimiser makes of a Gemm and its activation.
func fusedGemm(g *graph) *value {
	x, alpha, beta := gemm(g), g.number("activation_alpha", 0), g.number("activation_beta", 0)
	name := g.text("activation", "")
	switch name {
	case "Relu":
		return g.relu(x)
	case "LeakyRelu":
		return g.leaky(x, alpha)
	case "Elu":
		return g.elu(x, alpha)
	case "HardSigmoid":
		return g.hardSigmoid(x, alpha, beta)
	}
	activation := map[string]func(*value) *value{"Tanh": g.tanh, "Sigmoid": g.sigmoid, "Softplus": g.softplus, "Softsign": g.softsign}[name]
	if activation == nil {
		g.refuse("has the activation %.40q; give the model as it was before ONNX Runtime optimised it", name)
	}
	return activation(x)
}

// conv runs a convolution that is a dense layer: its kernel is the whole input, or one position.
func conv(g *graph) *value {
	g.ignore("kernel_shape")
	x, w := g.input(0), g.constant(1)
	all := func(want int, list []int) bool {
		return !slices.ContainsFunc(list, func(n int) bool { return n != want })
	}
	if len(x.shape) < 3 || len(w.shape) != len(x.shape) {
		g.refuse("has weights of shape %s for the shape %s", show(w.shape), show(x.shape))
	}
	strides, dilations, padding := g.ints(g.list("strides")), g.ints(g.list("dilations")), g.text("auto_pad", "NOTSET")
	pointwise := all(1, w.shape[2:]) && all(1, strides)
	covers := slices.Equal(w.shape[2:], x.shape[2:]) && all(1, dilations) && (padding == "NOTSET" || padding == "VALID")
	if !pointwise && !covers || !all(0, g.ints(g.list("pads"))) || g.number("group", 1) != 1 {
		g.refuse("cannot be run: it is a sliding or grouped convolution, which mixes positions")
	}
	given, positions := sizes(x.shape), ones(len(x.shape)-2)
	if !covers {
		positions = given[2:]
	}
	y := g.matMul(g.reshaped(w, []int{w.shape[0], -1}), g.reshaped(x, []int{given[0], -1, count(positions)}), 1)
	if y = g.reshaped(y, slices.Concat(given[:1], w.shape[:1], positions)); g.has(2) {
		return g.add(y, g.perChannel(2, y))
	}
	return y
}

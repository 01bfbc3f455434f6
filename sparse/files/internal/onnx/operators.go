package onnx

import (
	"fmt"
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/sparse"
)

// operators are those of the default domain that can be run. Each returns the first output of g.node.
var operators = map[string]func(g *graph) value{
	"Gemm": gemm, "MatMul": matMul,

	"Add": add, "Sub": sub, "Mul": mul, "Div": div, "Pow": pow, "Neg": neg,

	"Relu":      func(g *graph) value { return g.clip(g.flow(0), 0, math.Inf(1)) },
	"LeakyRelu": func(g *graph) value { return g.leaky(g.number("alpha", float64(float32(0.01)))) },
	"PRelu":     func(g *graph) value { return g.leaky(g.scalar(g.constant(1))) },
	"Erf":       func(g *graph) value { return g.curve("erf") },
	"Tanh":      func(g *graph) value { return g.curve("tanh") },
	"Sigmoid":   func(g *graph) value { return g.curve("sigmoid") },
	"Clip":      clip, "Gelu": gelu, "Swish": swish,

	"BatchNormalization": batchNormalization, "LayerNormalization": layerNormalization,
	"ReduceMean": reduceMean, "Sqrt": sqrt,

	"Softmax":    func(g *graph) value { return g.softmaxOfRows(sparse.Probabilities) },
	"LogSoftmax": func(g *graph) value { return g.softmaxOfRows(sparse.LogProbabilities) },
	"Log":        logOfSoftmax, "ArgMax": argMax,

	"Identity": func(g *graph) value { return g.input(0) },
	"Constant": constantNode, "Dropout": dropout, "Cast": cast, "CastLike": castLike,
	"Flatten": flatten, "Reshape": reshape, "Squeeze": squeeze, "Unsqueeze": unsqueeze,
	"Shape": shapeOf, "Gather": gather, "Concat": concat, "Transpose": transpose,
}

// product returns a flow times a matrix of [in, out].
func (g *graph) product(x *flow, w *constant, factor float64, bias []float64) *flow {
	if len(x.shape) == 0 || x.shape[len(x.shape)-1] != x.base.width {
		g.refuse("multiplies rows of shape %v, and can only multiply flat ones", x.shape)
	}
	if len(w.shape) != 2 || w.shape[0] != x.base.width || w.read == nil {
		g.refuse("multiplies rows of %d neurons by weights of shape %v", x.base.width, w.shape)
	}
	shape := slices.Concat(x.shape[:len(x.shape)-1], w.shape[1:])
	return flowAt(g.multiply(g.settle(x), w.shape[1], w.weights(factor, bias)), shape)
}

func matMul(g *graph) value { return g.product(g.flow(0), g.constant(1), 1, nil) }

func gemm(g *graph) value {
	g.require("transA", 0)
	x, w, beta := g.flow(0), g.constant(1), g.number("beta", 1)
	if len(w.shape) != 2 {
		g.refuse("has weights of shape %v", w.shape)
	}
	if g.number("transB", 0) != 0 {
		w = w.transpose()
	}
	var bias []float64
	if g.has(2) {
		bias = g.perNeuron(g.constant(2), w.shape[1:])
		for j := range bias {
			bias[j] *= beta
		}
	}
	return g.product(x, w, g.number("alpha", 1), bias)
}

func (g *graph) activation(name string) value {
	x := g.flow(0)
	return flowAt(g.activate(g.settle(x), name), x.shape)
}

func (g *graph) leaky(slope float64) value { return g.activation(fmt.Sprint("leaky-relu:", slope)) }

func gelu(g *graph) value {
	return g.activation(map[string]string{"none": "gelu", "tanh": "gelu-tanh"}[g.text("approximate", "none")])
}

func swish(g *graph) value {
	g.require("alpha", 1)
	return g.activation("silu")
}

func clip(g *graph) value {
	lo, hi := g.number("min", math.Inf(-1)), g.number("max", math.Inf(1))
	if g.has(1) {
		lo = g.scalar(g.constant(1))
	}
	if g.has(2) {
		hi = g.scalar(g.constant(2))
	}
	return g.clip(g.flow(0), lo, hi)
}

func (g *graph) clip(x *flow, lo, hi float64) value {
	if !(lo < hi) {
		g.refuse("clips to %v..%v, which is no range", lo, hi)
	}
	b := bounds{lo, hi}
	if lo <= -math.MaxFloat32 {
		b.lo = math.Inf(-1)
	}
	if hi >= math.MaxFloat32 {
		b.hi = math.Inf(1)
	}
	s := g.settle(x)
	if !math.IsInf(b.lo, -1) || !math.IsInf(b.hi, 1) {
		if s = g.then(s, b.shifted); lo < 0 {
			s.clip = &b
		}
	}
	return flowAt(s, x.shape)
}

// requireWholeRows refuses an operator that works along axes first up to end, unless they cover each row.
func (g *graph) requireWholeRows(shape []int, first, end int) {
	if first == 0 || count(shape[first-1:end-1]) != count(shape) {
		g.refuse("works along the axis %d of rows of shape %v, and can only work on each whole row", first, shape)
	}
}

func (g *graph) softmaxOfRows(kind sparse.Softmax) value {
	x := g.flow(0)
	rank := len(x.shape) + 1
	if g.opset < 13 { // in which the axes from this one on are flattened
		g.requireWholeRows(x.shape, g.axis(g.number("axis", 1), rank), rank)
	} else {
		axis := g.axis(g.number("axis", -1), rank)
		g.requireWholeRows(x.shape, axis, axis+1)
	}
	return flowAt(g.softmax(g.settle(x), kind), x.shape)
}

func logOfSoftmax(g *graph) value {
	x := g.flow(0)
	s := g.settle(x)
	if s.softmax != sparse.Probabilities {
		g.refuse("can be run only on a softmax")
	}
	return flowAt(g.softmax(s.before, sparse.LogProbabilities), x.shape)
}

func argMax(g *graph) value {
	g.ignore("keepdims", "select_last_index")
	x := g.flow(0)
	axis := g.axis(g.number("axis", 0), len(x.shape)+1)
	g.requireWholeRows(x.shape, axis, axis+1)
	return &label{node: g.node}
}

func dropout(g *graph) value {
	g.ignore("ratio", "seed")
	if g.has(2) && g.scalar(g.constant(2)) != 0 {
		g.refuse("is in training mode; call model.eval() before exporting")
	}
	return g.input(0)
}

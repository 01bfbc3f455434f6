package onnx

import (
	"math"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
)

// An operator returns the first output of g.node.
type operator func(g *graph) *value

var operators = map[string]operator{
	"Gemm": gemm, "Conv": conv, "MatMul": binaryOp(func(g *graph, a, b *value) *value { return g.matMul(a, b, 1) }),

	"Add": binaryOp((*graph).add), "Sub": binaryOp((*graph).sub), "Mul": binaryOp((*graph).mul), "Div": binaryOp((*graph).div),
	"Pow": binaryOp((*graph).pow), "Mod": binaryOp((*graph).mod),
	"Sum": variadic((*graph).add), "Max": variadic((*graph).maximum), "Min": variadic((*graph).minimum),
	"Mean": func(g *graph) *value { return g.div(variadic((*graph).add)(g), num(float64(len(g.node.inputs)))) },

	"Neg": unary((*graph).neg), "Abs": unary((*graph).abs), "Sign": unary((*graph).sign),
	"Sqrt": unary((*graph).sqrt), "Exp": unary((*graph).exp), "Log": unary((*graph).log),
	"Floor": unary((*graph).floor), "Ceil": unary((*graph).ceil), "Round": formulaOp(arith.Round, 0),
	"Sin": formulaOp(arith.Sin, 0), "Cos": formulaOp(arith.Sin, 0.5),
	"Reciprocal": unary(func(g *graph, x *value) *value { return g.div(num(1), x) }),
	"Erf":        unary(func(g *graph, x *value) *value { return g.curve(arith.Erf, x) }),

	"Equal": binaryOp((*graph).equal), "Less": binaryOp((*graph).less), "LessOrEqual": binaryOp((*graph).atMost),
	"Greater":        binaryOp(func(g *graph, a, b *value) *value { return g.less(b, a) }),
	"GreaterOrEqual": binaryOp(func(g *graph, a, b *value) *value { return g.atMost(b, a) }),
	"And":            binaryOp((*graph).minimum), "Or": binaryOp((*graph).maximum), "Not": unary((*graph).not), "IsNaN": unary((*graph).isNaN),
	"Xor":   binaryOp(func(g *graph, a, b *value) *value { return g.not(g.equal(a, b)) }),
	"Where": func(g *graph) *value { return g.where(g.input(0), g.input(1), g.input(2)) },
	"IsInf": unary(func(g *graph, x *value) *value {
		is := func(name string, sign int) *value {
			return g.minimum(g.equal(x, num(math.Inf(sign))), num(g.number(name, 1)))
		}
		return g.maximum(is("detect_negative", -1), is("detect_positive", 1))
	}),

	"Relu": unary((*graph).relu), "Tanh": unary((*graph).tanh), "Sigmoid": unary((*graph).sigmoid), "PRelu": binaryOp((*graph).prelu),
	"Softplus": unary((*graph).softplus), "Softsign": unary((*graph).softsign), "Clip": clipNode,
	"LeakyRelu": withAlpha(0.01, (*graph).leaky), "Elu": withAlpha(1, (*graph).elu), "Swish": withAlpha(1, (*graph).swish),
	"Gelu":      unary(func(g *graph, x *value) *value { return g.gelu(x, g.text("approximate", "none")) }),
	"Mish":      unary(func(g *graph, x *value) *value { return g.mul(x, g.tanh(g.softplus(x))) }),
	"HardSwish": unary(func(g *graph, x *value) *value { return g.mul(x, g.hardSigmoid(x, 1.0/6, 0.5)) }),
	"HardSigmoid": withAlpha(0.2, func(g *graph, x *value, alpha float64) *value {
		return g.hardSigmoid(x, alpha, g.number("beta", 0.5))
	}),
	"Selu": withAlpha(1.67326319, func(g *graph, x *value, alpha float64) *value {
		return g.mul(g.elu(x, alpha), num(g.single("gamma", 1.05070102)))
	}),
	"Celu": withAlpha(1, func(g *graph, x *value, alpha float64) *value {
		return g.add(g.maximum(x, num(0)), g.minimum(g.mul(g.sub(g.exp(g.div(x, num(alpha))), num(1)), num(alpha)), num(0)))
	}),
	"ThresholdedRelu": withAlpha(1, func(g *graph, x *value, alpha float64) *value { return g.combine(arith.Mask, x, g.less(num(alpha), x)) }),

	"ReduceSum": reduction((*graph).sum), "ReduceMean": reduction((*graph).mean), "ReduceMax": reduction((*graph).largest),
	"ReduceMin": reduction((*graph).least), "ReduceL1": reduction((*graph).l1), "ReduceL2": reduction((*graph).l2),
	"ReduceSumSquare": reduction((*graph).sumSquares), "ReduceLogSumExp": reduction((*graph).logSumExp),
	"ReduceLogSum": reduction(func(g *graph, x *value, axes []int) *value { return g.log(g.sum(x, axes)) }),
	"ReduceProd":   reduction(func(g *graph, x *value, axes []int) *value { return g.reduce(arith.Product, x, axes) }),
	"Softmax":      unary(func(g *graph, x *value) *value { return g.softmax(x, probabilities) }),
	"LogSoftmax":   unary(func(g *graph, x *value) *value { return g.softmax(x, logProbabilities) }),

	"BatchNormalization": batchNormalization, "LayerNormalization": layerNormalization, "InstanceNormalization": instanceNormalization,
	"RMSNormalization": rmsNormalization, "SimplifiedLayerNormalization": rmsNormalization, "LpNormalization": lpNormalization,

	"TopK": topK, "GatherElements": gatherElements, "ScatterElements": scatterElements, "Scatter": scatterElements, "OneHot": oneHot,
	"ArgMax": func(g *graph) *value { return g.argBest(true) },
	"ArgMin": func(g *graph) *value { return g.argBest(false) },
	"Gather": func(g *graph) *value { return g.gather(g.input(0), g.input(1), g.number("axis", 0)) },

	"Flatten": flatten, "Reshape": reshape, "Squeeze": squeeze, "Unsqueeze": unsqueeze, "Transpose": transpose,
	"Slice": slice, "Split": split, "Concat": concatNode, "Tile": tile, "Pad": pad, "Shape": shapeOf,
	"Expand": unary(func(g *graph, x *value) *value { return g.expanded(x, g.common(x.shape, g.givenShape(1))) }),

	"Constant": constantNode, "ConstantOfShape": constantOfShape, "Range": rangeOf,
	"QuantizeLinear": quantize, "DequantizeLinear": dequantize,
	"Identity": unary(func(_ *graph, x *value) *value { return x }),
	"Cast":     unary(func(g *graph, x *value) *value { return g.cast(x, int(g.number("to", 0))) }),
	"CastLike": unary(func(g *graph, x *value) *value { return g.cast(x, g.input(1).element) }),
	"Dropout": unary(func(g *graph, x *value) *value {
		g.ignore("ratio", "seed")
		g.requireInference(g.has(2) && g.scalar(g.constant(2)) != 0)
		return x
	}),

	"ai.onnx.ml.Scaler": scaler, "ai.onnx.ml.Normalizer": normalizer, "ai.onnx.ml.Imputer": imputer,
	"ai.onnx.ml.OneHotEncoder": oneHotEncoder, "ai.onnx.ml.LabelEncoder": labelEncoder, "ai.onnx.ml.FeatureVectorizer": featureVectorizer,
	"ai.onnx.ml.ArrayFeatureExtractor": arrayFeatureExtractor, "ai.onnx.ml.ZipMap": zipMap,
	"ai.onnx.ml.LinearClassifier": linearClassifier, "ai.onnx.ml.LinearRegressor": linearRegressor,
	"ai.onnx.ml.Binarizer": unary(func(g *graph, x *value) *value { return g.less(num(g.number("threshold", 0)), x).typed(x.element) }),

	// ONNX Runtime's optimiser writes these.
	"com.microsoft.FusedGemm": fusedGemm, "com.microsoft.QuickGelu": withAlpha(1.702, (*graph).swish),
	"com.microsoft.Gelu": biasedGELU("none"), "com.microsoft.BiasGelu": biasedGELU("none"), "com.microsoft.FastGelu": biasedGELU("tanh"),
	"com.microsoft.FusedMatMul": func(g *graph) *value {
		g.require("transBatchA", 0)
		g.require("transBatchB", 0)
		a, b := g.factors()
		return g.matMul(a, b, g.number("alpha", 1))
	},
}

func unary(f func(g *graph, x *value) *value) operator {
	return func(g *graph) *value { return f(g, g.input(0)) }
}

func formulaOp(f arith.Formula, p float64) operator {
	return func(g *graph) *value { return g.mapped(f, g.input(0), p) }
}

func withAlpha(usual float32, f func(g *graph, x *value, alpha float64) *value) operator {
	return func(g *graph) *value { return f(g, g.input(0), g.single("alpha", usual)) }
}

func binaryOp(f func(g *graph, a, b *value) *value) operator {
	return func(g *graph) *value {
		a, b := g.input(0), g.input(1)
		// Before opset 7, a node said whether to broadcast, and from which axis.
		if g.opset < 7 && g.number("broadcast", 0) != 0 && g.node.attributes["axis"] != nil {
			b = g.reshaped(b, slices.Concat(sizes(b.shape), ones(len(a.shape)-len(b.shape)-g.anyAxis(g.number("axis", 0), len(a.shape)))))
		}
		return f(g, a, b)
	}
}

func variadic(f func(g *graph, a, b *value) *value) operator {
	return func(g *graph) *value {
		result := g.input(0)
		for _, next := range g.allInputs()[1:] {
			result = f(g, result, next)
		}
		return result
	}
}

func biasedGELU(approximation string) operator {
	return func(g *graph) *value { return g.gelu(variadic((*graph).add)(g), approximation) }
}

// whyNot says what an operator that can't be run appears to be.
func whyNot(op string) string {
	for _, kind := range []struct{ words, why string }{
		{"Attention", "it is attention, which mixes positions"},
		{"Conv Pool Resize", "it slides a window, which mixes positions"},
		{"LSTM GRU RNN", "it is a recurrent layer, which mixes positions"},
		{"If Loop Scan", "it is control flow, and every row must take the same steps"},
		{"Tree", "it is a decision tree, and no neural network"},
		{"Random Bernoulli Multinomial", "it draws random numbers"},
		{"DynamicQuantize", "it takes one scale from all the rows of a batch, which mixes them; quantise with quantize_static, in the QDQ format"},
		{"QLinear QGemm Integer", "it computes in integers; quantise with quantize_static, in the QDQ format"},
	} {
		if slices.ContainsFunc(strings.Fields(kind.words), func(word string) bool { return strings.Contains(op, word) }) {
			return kind.why
		}
	}
	return "it is none of the linear maps, arithmetic, reductions and look-ups within a row that Millrace knows"
}

// hasAttention reports whether a softmax is multiplied by a matrix. Attention moves its axes about first, and is mostly refused for that.
func (m *Model) hasAttention() bool {
	weights := map[string]bool{}
	for _, n := range m.nodes {
		if n.op == "MatMul" && len(n.inputs) > 0 && weights[n.inputs[0]] {
			return true
		}
		if n.op == "Softmax" && len(n.outputs) > 0 {
			weights[n.outputs[0]] = true
		}
	}
	return false
}

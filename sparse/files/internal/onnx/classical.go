package onnx

import (
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/kernel/arith"
)

// These are the operators of the domain ai.onnx.ml, which skl2onnx uses.

// firstList returns the first of some attributes that the node has.
func (g *graph) firstList(names ...string) *value {
	g.ignore(names...)
	return g.list(names[max(slices.IndexFunc(names, func(name string) bool { return g.node.attributes[name] != nil }), 0)])
}

func scaler(g *graph) *value {
	return g.mul(g.sub(g.cast(g.input(0), floatElement), g.list("offset")), g.list("scale"))
}

// normalizer keeps signs and takes the L1 norm of absolute values, as ONNX Runtime and scikit-learn do. The standard's formulas leave both out.
func normalizer(g *graph) *value {
	x := g.cast(g.input(0), floatElement)
	axes, norm := []int{g.axis(x, -1)}, g.text("norm", "MAX")
	if norm == "L1" && g.isWholeRow(x, axes) && g.step(x).Logits() != nil {
		return x
	}
	f := map[string]func(*value, []int) *value{"MAX": g.largest, "L1": g.l1, "L2": g.l2}[norm]
	if f == nil {
		g.refuse("has the norm %.40q", norm)
	}
	return g.overNorm(x, f(x, axes))
}

func imputer(g *graph) *value {
	x, missing := g.input(0), g.firstList("replaced_value_float", "replaced_value_int64")
	if x.isInteger() {
		missing = g.list("replaced_value_int64")
	}
	replaced := append(g.numbers(missing), 0)[0]
	fill := g.firstList("imputed_value_floats", "imputed_value_int64s")
	if math.IsNaN(replaced) {
		return g.where(g.isNaN(x), fill, x)
	}
	return g.where(g.equal(x, num(replaced)), fill, x)
}

func featureVectorizer(g *graph) *value {
	parts, widths := g.allInputs(), g.ints(g.list("inputdimensions"))
	for i, part := range parts {
		if len(widths) != len(parts) || len(part.shape) == 0 || count(part.shape[1:]) != widths[i] {
			g.refuse("would cut or pad its input %d", i+1)
		}
		parts[i] = g.reshaped(g.cast(part, floatElement), []int{-1, widths[i]})
	}
	return g.concat(parts, g.axis(parts[0], 1))
}

func oneHotEncoder(g *graph) *value {
	x := g.input(0)
	if isFloat(x.element) {
		x = g.cast(x, int64Element)
	}
	hot := g.matches(x, g.keys("cats_strings", "cats_int64s")).typed(floatElement)
	if g.number("zeros", 1) != 0 {
		g.acceptUnknown(x)
		return hot
	}
	g.strict = append(g.strict, x.columns...)
	return g.div(hot, g.sum(hot, []int{len(x.shape)})) // which is NaN for an unknown category, and so fails the row
}

// keys is firstList for categories, which must all differ.
func (g *graph) keys(names ...string) *value {
	keys := g.firstList(names...)
	distinct := len(slices.Compact(slices.Sorted(slices.Values(keys.data.texts))))
	if keys.element != stringElement {
		distinct = len(slices.Compact(slices.Sorted(slices.Values(g.finite(g.numbers(keys))))))
	}
	if distinct != g.width(keys) {
		g.refuse("lists a category twice")
	}
	return keys
}

func labelEncoder(g *graph) *value {
	x, keys, values := g.input(0), g.keys("keys_strings", "keys_int64s", "keys_floats"), g.firstList("values_floats", "values_int64s", "values_strings")
	otherText := g.text("default_string", "_Unused")
	otherwise := map[bool]float64{false: g.number("default_float", 0), true: g.number("default_int64", -1)}[values.isInteger()]
	isText := values.element == stringElement
	if count(values.shape) == 0 || !slices.Equal(keys.shape, values.shape) || isText && !g.isScalar(x) {
		g.refuse("can only give a number for each of its keys")
	}
	if isText { // which is how skl2onnx writes a constant
		text := append(slices.Clip(values.data.texts), otherText)[slices.Index(append(g.numbers(g.equal(x, keys)), 1), 1)]
		return &value{shape: x.shape, element: stringElement, data: &constant{texts: []string{text}}}
	}
	g.acceptUnknown(x)
	hot, last := g.matches(x, keys), []int{len(x.shape)}
	found := g.where(g.largest(hot, last), g.sum(g.combine(arith.Mask, values, hot), last), num(otherwise))
	return g.reshaped(found, sizes(x.shape))
}

// nameClasses notes the names of the classes.
func (g *graph) nameClasses(names *value) {
	if g.classes = slices.Clone(names.data.texts); names.element != stringElement {
		for _, x := range g.numbers(names) {
			g.classes = append(g.classes, matrix.Label(x))
		}
	}
}

func zipMap(g *graph) *value {
	g.nameClasses(g.firstList("classlabels_int64s", "classlabels_strings"))
	return g.input(0)
}

func arrayFeatureExtractor(g *graph) *value {
	if best := g.input(1); best.label {
		g.nameClasses(g.constant(0))
		return best.typed(stringElement)
	}
	x := g.gather(g.input(0), g.reshaped(g.input(1), []int{-1}), -1)
	return g.reshaped(x, padded(sizes(x.shape), 2))
}

// linear returns the scores of a model whose coefficients are [out, in].
func (g *graph) linear() *value {
	x := g.cast(g.input(0), floatElement)
	if x.flow == nil {
		g.refuse("is not given the rows")
	}
	w := g.flipped(g.reshaped(g.list("coefficients"), []int{-1, x.shape[g.axis(x, -1)]}))
	var bias []float64
	if intercepts := g.list("intercepts"); count(intercepts.shape) > 0 {
		bias = g.finite(g.perNeuron(intercepts, w.shape[1:]))
	}
	return g.product(x, w, 1, bias)
}

func linearRegressor(g *graph) *value {
	scores := g.linear()
	if g.number("targets", 1) != float64(g.width(scores)) || g.text("post_transform", "NONE") != "NONE" {
		g.refuse("has a post_transform, or the wrong number of coefficients")
	}
	return scores
}

// linearClassifier returns the label, and sets the scores, which are its second output.
func linearClassifier(g *graph) *value {
	g.ignore("multi_class")
	g.nameClasses(g.firstList("classlabels_ints", "classlabels_strings"))
	scores := g.linear()
	s := g.step(scores)
	if len(g.node.outputs) != 2 || s.Width != len(g.classes) {
		g.refuse("must give a score for each class")
	}
	switch transform := g.text("post_transform", "NONE"); transform {
	case "NONE":
	case "SOFTMAX":
		s = s.Softmax(probabilities)
	case "LOGISTIC":
		if s.Width == 2 && areOpposite(g.attribute("coefficients").numbers) && areOpposite(g.attribute("intercepts").numbers) {
			s = s.Affine([]float64{0.5}, nil).Softmax(probabilities) // the sigmoids of -z and z
		} else {
			s = s.Activate("sigmoid")
		}
	default:
		g.refuse("has the post_transform %.40q", transform)
	}
	g.give(1, g.then(scores, s))
	best := g.reshaped(g.best(scores, 1, true), []int{-1}).typed(stringElement)
	best.label = true
	return best
}

// areOpposite reports whether the second half of a list is the first half negated.
func areOpposite(values []float64) bool {
	return slices.EqualFunc(values[:len(values)/2], values[len(values)/2:], func(a, b float64) bool { return a == -b })
}

// concatNode knows the 1 - p and p with which a classifier of two classes ends.
// Since p is the sigmoid of some z, they are the softmax of 0 and z.
func concatNode(g *graph) *value {
	parts := g.allInputs()
	q, p, axis := parts[0], parts[len(parts)-1], g.axis(parts[0], g.number("axis", 1))
	if len(parts) == 2 && p.flow != nil && q.flow != nil && g.width(p) == 1 && slices.Equal(p.shape, q.shape) && axis == len(p.shape)-1 {
		sum, summed := q.flow.formula.plus(p.flow.formula)
		z, known := p.flow.formula.recognise()
		if known && z.name == "sigmoid" && z.outer == identity.plain && summed && q.flow.base == p.flow.base && sum.plain == (cubic{1}) && sum.factor == (cubic{}) {
			scores := g.product(g.then(p, p.flow.base), constantOf([]float64{0, z.inner[1]}, 0, 1, 2), 1, []float64{0, z.inner[0]})
			return g.then(scores, g.step(scores).Softmax(probabilities))
		}
	}
	return g.concat(parts, axis)
}

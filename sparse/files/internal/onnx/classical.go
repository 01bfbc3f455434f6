package onnx

import (
	"slices"

	"github.com/millrace-hpc/millrace/sparse"
)

// classicalOperators are those of the domain ai.onnx.ml, which skl2onnx uses.
var classicalOperators = map[string]func(g *graph) value{
	"Scaler": scaler, "Normalizer": normalizer, "ZipMap": zipMap, "ArrayFeatureExtractor": nameOfClass,
	"LinearClassifier": linearClassifier, "LinearRegressor": linearRegressor,
}

// list returns an attribute as a constant.
func (g *graph) list(name string) *constant {
	numbers := g.attribute(name).numbers
	return constantOf(numbers, false, len(numbers))
}

func scaler(g *graph) value {
	x := g.flow(0)
	shift := mapped(g.perNeuron(g.list("offset"), x.shape), func(x float64) float64 { return -x })
	return g.scaled(g.scaled(x, one, shift), g.perNeuron(g.list("scale"), x.shape), zero)
}

func normalizer(g *graph) value {
	x := g.flow(0)
	if g.text("norm", "MAX") != "L1" || g.settle(x).softmax != sparse.Probabilities || len(x.shape) != 1 {
		g.refuse("can be run only on probabilities, which it leaves as they are")
	}
	return x
}

func zipMap(g *graph) value {
	g.classes = classNames(g.attribute("classlabels_int64s").numbers, g.attribute("classlabels_strings").texts)
	return g.flow(0)
}

func nameOfClass(g *graph) value {
	best, ok := g.input(1).(*label)
	if !ok {
		g.refuse("can only look up the name of a row's class")
	}
	if names := g.constant(0); names.read == nil {
		g.classes = names.texts
	} else {
		g.classes = classNames(g.elements(names), nil)
	}
	return best
}

// linear returns the scores of a model whose coefficients are [out, in].
func (g *graph) linear() *flow {
	x, w := g.flow(0), g.list("coefficients")
	in := x.base.width
	if w.shape[0]%in != 0 {
		g.refuse("has %d coefficients for %d features", w.shape[0], in)
	}
	w.shape = []int{w.shape[0] / in, in}
	var bias []float64
	if intercepts := g.list("intercepts"); count(intercepts.shape) > 0 {
		bias = g.perNeuron(intercepts, w.shape[:1])
	}
	return g.product(x, w.transpose(), 1, bias)
}

func linearRegressor(g *graph) value {
	scores := g.linear()
	if g.number("targets", 1) != float64(scores.base.width) || g.text("post_transform", "NONE") != "NONE" {
		g.refuse("has a post_transform, or the wrong number of coefficients")
	}
	return scores
}

// linearClassifier returns the label, and sets the scores, which are its second output.
func linearClassifier(g *graph) value {
	g.ignore("multi_class")
	g.classes = classNames(g.attribute("classlabels_ints").numbers, g.attribute("classlabels_strings").texts)
	scores := g.linear()
	s := scores.base
	if len(g.node.outputs) != 2 || s.width != len(g.classes) {
		g.refuse("must give a score for each class")
	}
	switch transform := g.text("post_transform", "NONE"); transform {
	case "NONE":
	case "SOFTMAX":
		s = g.softmax(s, sparse.Probabilities)
	case "LOGISTIC":
		if s.width == 2 && areOpposite(g.attribute("coefficients").numbers) && areOpposite(g.attribute("intercepts").numbers) {
			s = g.softmax(g.affine(s, []float64{0.5}, nil), sparse.Probabilities) // the sigmoids of -z and z
		} else {
			s = g.activate(s, "sigmoid")
		}
	default:
		g.refuse("has the post_transform %.40q", transform)
	}
	g.values[g.node.outputs[1]] = flowAt(s, scores.shape)
	return &label{node: g.node}
}

// areOpposite reports whether the second half of a list is the first half negated.
func areOpposite(values []float64) bool {
	return slices.EqualFunc(values[:len(values)/2], values[len(values)/2:], func(a, b float64) bool { return a == -b })
}

// bothClasses runs the Concat of 1 - p and p with which a classifier of two classes ends.
// Since p is the sigmoid of some z, they are the softmax of 0 and z.
func (g *graph) bothClasses() value {
	if p := g.flow(len(g.node.inputs) - 1); len(g.node.inputs) == 2 && slices.Equal(p.shape, []int{1}) && g.axis(g.number("axis", 0), 2) == 1 {
		sum := g.joined(g.flow(0), p, formula.plus)
		z, ok := p.formula.recognise()
		if ok && z.name == "sigmoid" && z.outer == identity.plain && sum != nil && sum.formula.plain == (cubic{1}) && sum.formula.factor == (cubic{}) {
			scores := g.product(flowAt(p.base, p.shape), constantOf([]float64{0, z.inner[1]}, false, 1, 2), 1, []float64{0, z.inner[0]})
			return flowAt(g.softmax(scores.base, sparse.Probabilities), scores.shape)
		}
	}
	g.refuse("joins two branches, and a network is one chain")
	return nil
}

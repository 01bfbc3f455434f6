package onnx

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files/internal/chain"
)

// A model may describe freeNumbers, and numbersPerByte for each byte of its files.
const (
	freeNumbers    = 1 << 22
	numbersPerByte = 64
)

// A value is what a name in the graph stands for: a *constant, a *flow, a *moment or a *label.
type value interface{ isValue() }

func (*constant) isValue() {}
func (*flow) isValue()     {}
func (*moment) isValue()   {}
func (*label) isValue()    {}

// A label is the best class of each row of a flow, which a classifier gives beside its scores.
type label struct {
	node *node
}

// A graph is a model that is being run on symbols.
type graph struct {
	*Model
	external map[string][]byte
	values   map[string]value
	rows     int // that the input is declared to have, or 0
	classes  []string
	budget   int // numbers that may yet be described

	node *node           // that is being run
	used map[string]bool // of its attributes
}

// A refusal is what a graph panics with, so that each operator can be read as its
// definition. It never leaves this package.
type refusal struct{ error }

// refuse ends the run, blaming the current node.
func (g *graph) refuse(format string, args ...any) { g.node.refuse(format, args...) }

func (n *node) refuse(format string, args ...any) {
	if n == nil {
		panic(refusal{fmt.Errorf("the model "+format, args...)})
	}
	op := n.op
	if !isStandard(n.domain) {
		op = n.domain + "." + op
	}
	panic(refusal{fmt.Errorf("node %d, %.100q, with the operator %.60q, %s", n.number, n.name, op, fmt.Sprintf(format, args...))})
}

// spend keeps a small file from describing a huge amount of work.
func (g *graph) spend(numbers int) {
	if g.budget -= numbers; g.budget < 0 || numbers < 0 {
		g.refuse("describes more than the limit of %d numbers, plus %d for each byte of the files", freeNumbers, numbersPerByte)
	}
}

// Chain returns the model's layers, which read from its files, and the names of
// its classes if it has them. external has the contents of each of [Model.Locations].
func (m *Model) Chain(external map[string][]byte) (_ *chain.Chain, classes []string, err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case refusal:
			err = p.error
		default:
			panic(p)
		}
	}()
	g := &graph{Model: m, external: external, values: map[string]value{}, budget: freeNumbers + numbersPerByte*m.size}
	for _, data := range external {
		g.budget += numbersPerByte * len(data)
	}
	for _, t := range m.initializers {
		g.values[t.name] = g.constantFrom(t)
	}
	g.takeInput()
	for _, n := range m.nodes {
		g.run(n)
	}
	g.node = nil
	last := g.result()
	if len(g.classes) != max(last.width, 2) {
		g.classes = nil
	}
	return last.chain(), g.classes, nil
}

func (g *graph) constantFrom(t *tensor) *constant {
	c, err := t.constant(g.external)
	if err != nil {
		panic(refusal{err})
	}
	return c
}

func (g *graph) takeInput() {
	inputs := slices.DeleteFunc(slices.Clone(g.inputs), func(p *port) bool { return g.values[p.name] != nil })
	if len(inputs) != 1 {
		g.refuse("has %d inputs, and must have one; export it with its parameters, and with all features in one tensor", len(inputs))
	}
	p := inputs[0]
	if len(p.shape) == 0 || len(p.shape) > maxRank || slices.Contains(p.shape[1:], 0) || !elementTypes[p.element].Known() {
		g.refuse("has an input, %.100q, that is not numbers in rows of a fixed shape; only its first axis may be dynamic", p.name)
	}
	width := count(p.shape[1:])
	g.checkWidth(width)
	f := flowAt(&step{width: width}, p.shape[1:])
	f.integer = !isFloat(p.element)
	g.values[p.name], g.rows = f, p.shape[0]
}

func (g *graph) checkWidth(width int) {
	if width < 1 || width > sparse.MaxWidth {
		g.refuse("has rows whose width is outside the limit of 1..%d", sparse.MaxWidth)
	}
}

func (g *graph) run(n *node) {
	g.node, g.used = n, map[string]bool{}
	operator := operators[n.op]
	if n.domain == "ai.onnx.ml" {
		operator = classicalOperators[n.op]
	}
	if operator == nil || !isStandard(n.domain) && n.domain != "ai.onnx.ml" {
		g.refuse("cannot be run: a network is a chain of linear layers, activations, norms and residual blocks")
	}
	if len(n.outputs) == 0 {
		g.refuse("has no output")
	}
	g.values[n.outputs[0]] = operator(g)
	for _, name := range slices.Sorted(maps.Keys(n.attributes)) {
		if !g.used[name] {
			g.refuse("has the attribute %.60q, which cannot be run", name)
		}
	}
}

// result returns the last step of the one output that is not a label.
func (g *graph) result() *step {
	var last *step
	var labels []*label
	for _, p := range g.outputs {
		switch v := g.values[p.name].(type) {
		case *label:
			labels = append(labels, v)
		case *flow:
			if last != nil && last != g.settle(v) {
				g.refuse("has more than one output, such as %.100q; export it with only the one that you want", p.name)
			}
			last = g.settle(v)
		default:
			g.producer(p.name).refuse("gives the output %.100q, which is not the rows after a chain of layers", p.name)
		}
	}
	if last == nil {
		labels[0].node.refuse("gives only each row's class; export the scores too, and use --predictions")
	}
	return last
}

// producer returns the node that gives a name, or nil.
func (g *graph) producer(name string) *node {
	if at := slices.IndexFunc(g.nodes, func(n *node) bool { return slices.Contains(n.outputs, name) }); at >= 0 {
		return g.nodes[at]
	}
	return nil
}

// has reports whether the node has an optional input.
func (g *graph) has(i int) bool { return i < len(g.node.inputs) && g.node.inputs[i] != "" }

func (g *graph) input(i int) value {
	if !g.has(i) {
		g.refuse("lacks its input %d", i+1)
	}
	v := g.values[g.node.inputs[i]]
	if v == nil {
		g.refuse("takes %.100q, which is not the main output of an earlier node", g.node.inputs[i])
	}
	return v
}

func (g *graph) constant(i int) *constant {
	c, ok := g.input(i).(*constant)
	if !ok {
		g.refuse("needs a constant as its input %d, and %.100q is computed from the rows", i+1, g.node.inputs[i])
	}
	return c
}

func (g *graph) flow(i int) *flow {
	f, ok := g.input(i).(*flow)
	if !ok {
		g.refuse("needs the rows of a layer as its input %d, and %.100q is something else", i+1, g.node.inputs[i])
	}
	if f.integer {
		g.refuse("computes with integers, and a network computes with floats")
	}
	return f
}

// attribute returns an empty one if the node has none of that name.
func (g *graph) attribute(name string) *attribute {
	g.used[name] = true
	return cmp.Or(g.node.attributes[name], &attribute{})
}

func (g *graph) number(name string, otherwise float64) float64 {
	if numbers := g.attribute(name).numbers; len(numbers) > 0 {
		return numbers[0]
	}
	return otherwise
}

func (g *graph) text(name, otherwise string) string {
	return cmp.Or(strings.Join(g.attribute(name).texts, ","), otherwise)
}

// require refuses any value of an attribute but its default.
func (g *graph) require(name string, want float64) {
	if got := g.number(name, want); got != want {
		g.refuse("has %s = %v, and can be run only with %v", name, got, want)
	}
}

// ignore accepts attributes that have no effect on inference.
func (g *graph) ignore(names ...string) {
	for _, name := range names {
		g.used[name] = true
	}
}

// axis returns an axis among rank, counted from the first.
func (g *graph) axis(axis float64, rank int) int {
	if !(axis >= float64(-rank) && axis < float64(rank)) {
		g.refuse("has the axis %v, and its input has %d", axis, rank)
	}
	return (int(axis) + rank) % rank
}

// axes returns those that are an attribute in older opsets, and an input in newer ones.
func (g *graph) axes(rank int) []int {
	given := g.attribute("axes").numbers
	if g.has(1) {
		given = g.elements(g.constant(1))
	}
	var axes []int
	for _, axis := range given {
		axes = append(axes, g.axis(axis, rank))
	}
	slices.Sort(axes)
	return slices.Compact(axes)
}

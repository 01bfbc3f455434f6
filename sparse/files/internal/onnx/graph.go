package onnx

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/sparse/files/internal/chain"
	"github.com/millrace-hpc/millrace/sparse/files/internal/dataflow"
)

// A model may describe freeNumbers, and numbersPerByte for each byte of its files.
const (
	freeNumbers    = 1 << 22
	numbersPerByte = 64
)

// A Network is a model's layers, which read from its files, and what the model says of its inputs and outputs.
type Network struct {
	Chain    *chain.Chain
	Classes  []string
	Features matrix.Features
}

// A graph is a model that is being run on symbols.
type graph struct {
	*Model
	external map[string][]byte
	values   map[string]*value
	literal  map[*node]bool
	budget   int // numbers that may yet be described

	rows       int  // that the inputs are taken to have
	repeats    bool // some step is repeated along an axis within each row
	classes    []string
	inputWidth int
	features   matrix.Features
	strict     []int // the columns in which some node fails on an unknown text
	codes      map[category]int

	node *node           // that is being run
	used map[string]bool // of its attributes
}

// A refusal is what a graph panics with, so that each operator can be read as its
// definition. It never leaves this package.
type refusal struct{ error }

// refuse ends the run, blaming the current node.
func (g *graph) refuse(format string, args ...any) {
	n := g.node
	if n == nil {
		panic(refusal{fmt.Errorf("the model "+format, args...)})
	}
	why := fmt.Sprintf(format, args...)
	if strings.Contains(why, "mix") && !strings.Contains(why, "attention") && g.hasAttention() {
		why += "; the model appears to have attention"
	}
	panic(refusal{fmt.Errorf("node %d, %.100q, with the operator %.60q, %s", n.number, n.name, n.operator(), why)})
}

func (n *node) operator() string {
	if isStandard(n.domain) {
		return n.op
	}
	return n.domain + "." + n.op
}

// spend keeps a small file from describing a huge amount of work.
func (g *graph) spend(numbers int) {
	if g.budget -= numbers; g.budget < 0 || numbers < 0 {
		g.refuse("describes more than the limit of %d numbers, plus %d for each byte of the files", freeNumbers, numbersPerByte)
	}
}

// Read finds the model's network. external has the contents of each of [Model.Locations].
//
// The first axis of the inputs counts the rows, as do any others that are dynamic. If the model then
// can't be run, or would repeat its steps along further axes, the other choice of [Model.rowAxes] is tried.
func (m *Model) Read(external map[string][]byte) (Network, error) {
	usual, other := m.rowAxes()
	network, repeats, err := m.read(external, usual, false)
	if other != usual && (err != nil || repeats) {
		if network, _, err := m.read(external, other, true); err == nil {
			return network, nil
		}
	}
	return network, err
}

// read takes so many leading axes for the rows. If apart is set, the output may not merge them with others.
func (m *Model) read(external map[string][]byte, rowAxes int, apart bool) (_ Network, repeats bool, err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case refusal:
			err = p.error
		default:
			panic(p)
		}
	}()
	g := &graph{Model: m, external: external, values: map[string]*value{}, codes: map[category]int{}, budget: freeNumbers + numbersPerByte*m.size}
	for _, data := range external {
		g.budget += numbersPerByte * len(data)
	}
	for _, t := range m.initializers {
		g.values[t.name] = g.constantFrom(t)
	}
	g.takeInputs(rowAxes)
	order := m.sorted()
	g.literal = literalNodes(order)
	for _, n := range order {
		g.run(n)
	}
	g.node = nil
	output := g.result()
	if apart && g.width(output) != count(withoutRows(output.shape)) {
		g.refuse("joins rows in its output")
	}
	last := g.step(output)
	if len(g.classes) != max(last.Width, 2) {
		g.classes = nil
	}
	return Network{Features: g.described(last), Chain: last.Chain(), Classes: g.classes}, g.repeats, nil
}

func (g *graph) constantFrom(t *tensor) *value {
	c, err := t.constant(g.external)
	if err != nil {
		panic(refusal{err})
	}
	return g.checked(&value{shape: t.shape, element: t.element, data: c})
}

// sorted returns the nodes in the file's order, except that each comes after those that it reads. Some converters don't sort them.
func (m *Model) sorted() (order []*node) {
	producers, seen := map[string]*node{}, map[*node]bool{nil: true}
	for _, n := range slices.Backward(m.nodes) {
		for _, name := range n.outputs {
			producers[name] = n
		}
	}
	delete(producers, "")
	var visit func(*node)
	visit = func(n *node) {
		if seen[n] {
			return
		}
		seen[n] = true
		for _, name := range n.inputs {
			visit(producers[name])
		}
		order = append(order, n)
	}
	for _, n := range m.nodes {
		visit(n)
	}
	return order
}

func (g *graph) run(n *node) {
	g.node, g.used = n, map[string]bool{}
	operator := operators[n.operator()]
	if operator == nil {
		g.refuse("cannot be run: %s", whyNot(n.op))
	}
	if len(n.outputs) == 0 {
		g.refuse("has no output")
	}
	g.ignore("consumed_inputs") // a hint about memory, before opset 6
	g.give(0, g.recogniseNorm(operator(g)))
	for _, name := range slices.Sorted(maps.Keys(n.attributes)) {
		if !g.used[name] {
			g.refuse("has the attribute %.60q, which cannot be run", name)
		}
	}
}

// checked refuses a shape that is beyond the limits. An empty tensor pays for its other sides, since operators may go along them.
func (g *graph) checked(v *value) *value {
	if len(v.shape) > maxRank {
		g.refuse("gives more than the limit of %d axes", maxRank)
	}
	if slices.Contains(v.shape, 0) {
		g.spend(count(slices.DeleteFunc(withoutRows(v.shape), func(side int) bool { return side == 0 })))
	}
	return v
}

// give sets one of the node's outputs, if it has so many.
func (g *graph) give(i int, v *value) {
	if i < len(g.node.outputs) {
		g.values[g.node.outputs[i]] = g.checked(v)
	}
}

// result returns the one output that is not a label.
func (g *graph) result() (found *value) {
	var last *dataflow.Step
	for _, p := range g.outputs {
		switch v := g.values[p.name]; {
		case v == nil || v.flow == nil || v.element == stringElement && !v.label:
			g.blame(p.name).refuse("gives the output %.100q, which is not numbers that are computed from each row", p.name)
		case v.label:
		case !rowsComeFirst(v.shape):
			g.blame(p.name).refuse("gives an output of shape %s; transpose it, so that the rows come first", show(v.shape))
		case last != nil && last != g.step(v):
			g.refuse("has more than one output, such as %.100q; export it with only the one that you want", p.name)
		default:
			found, last = v, g.step(v)
		}
	}
	if found == nil {
		g.blame(g.outputs[0].name).refuse("gives only each row's class; export the scores too, and use --predictions")
	}
	return found
}

// blame makes the node that gives a name the current one.
func (g *graph) blame(name string) *graph {
	if at := slices.IndexFunc(g.nodes, func(n *node) bool { return slices.Contains(n.outputs, name) }); at >= 0 {
		g.node = g.nodes[at]
	}
	return g
}

// has reports whether the node has an optional input.
func (g *graph) has(i int) bool { return i < len(g.node.inputs) && g.node.inputs[i] != "" }

func (g *graph) input(i int) *value {
	if !g.has(i) {
		g.refuse("lacks its input %d", i+1)
	}
	v := g.values[g.node.inputs[i]]
	if v == nil {
		g.refuse("takes %.100q, which no node gives, or which cannot be computed", g.node.inputs[i])
	}
	return v
}

func (g *graph) allInputs() []*value {
	all := make([]*value, max(len(g.node.inputs), 1))
	for i := range all {
		all[i] = g.input(i)
	}
	return all
}

func (g *graph) constant(i int) *value {
	if g.input(i).flow != nil {
		g.refuse("needs a constant as its input %d, and %.100q is computed from the rows", i+1, g.node.inputs[i])
	}
	return g.input(i)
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

// single is number for an attribute that is a float32.
func (g *graph) single(name string, otherwise float32) float64 {
	return g.number(name, float64(otherwise))
}

func (g *graph) text(name, otherwise string) string {
	return cmp.Or(strings.Join(g.attribute(name).texts, ","), otherwise)
}

// list returns an attribute as a constant.
func (g *graph) list(name string) *value {
	a := g.attribute(name)
	if len(a.texts) > 0 {
		return &value{shape: []int{len(a.texts)}, element: stringElement, data: &constant{texts: a.texts}}
	}
	return constantOf(a.numbers, map[bool]int{false: floatElement, true: int64Element}[a.integer], len(a.numbers))
}

// argument returns what is an attribute in older opsets, and input i in newer ones. It is empty if the node has neither.
func (g *graph) argument(name string, i int) *value {
	if given := g.list(name); !g.has(i) {
		return given
	}
	return g.constant(i)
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

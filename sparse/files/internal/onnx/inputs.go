package onnx

import (
	"slices"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files/internal/dataflow"
)

// rowInputs returns the inputs that are not parameters. Of several, it leaves out those that nothing reads.
func (m *Model) rowInputs() []*port {
	parameter, read := map[string]bool{}, map[string]bool{}
	for _, t := range m.initializers {
		parameter[t.name] = true
	}
	for _, n := range m.nodes {
		for _, name := range n.inputs {
			read[name] = true
		}
	}
	ports := slices.DeleteFunc(slices.Clone(m.inputs), func(p *port) bool { return parameter[p.name] })
	if len(ports) == 1 {
		return ports
	}
	return slices.DeleteFunc(ports, func(p *port) bool { return !read[p.name] })
}

// rowAxes returns how many leading axes of the inputs may count the rows. The other choice is all but
// the last, as for [batch, tokens, width], or none, for one vector or column with no batch axis.
func (m *Model) rowAxes() (usual, other int) {
	ports := m.rowInputs()
	if len(ports) == 0 || len(ports[0].shape) == 0 {
		return 0, 0
	}
	shape := ports[0].shape
	usual = 1
	for axis, side := range shape[:len(shape)-1] {
		if side == 0 {
			usual = axis + 1
		}
	}
	if len(shape) <= 2 && count(shape[1:]) == 1 && shape[0] > 0 {
		return usual, 0
	}
	return usual, max(usual, len(shape)-1)
}

// takeInputs lays the inputs side by side in each row.
func (g *graph) takeInputs(rowAxes int) {
	ports, width := g.rowInputs(), 0
	if len(ports) == 0 {
		g.refuse("has no input")
	}
	for _, p := range ports {
		switch {
		case len(p.shape) < rowAxes || !slices.Equal(p.shape[:rowAxes], ports[0].shape[:rowAxes]):
			g.refuse("has the inputs %.100q and %.100q, whose first axes differ; export it with its parameters, and with the rows first in each input", ports[0].name, p.name)
		case len(p.shape) > maxRank || slices.Contains(p.shape[rowAxes:], 0) || !elementTypes[p.element].Known() && p.element != stringElement:
			g.refuse("has an input, %.100q, that is not numbers in rows of a fixed shape; only its leading axes may be dynamic", p.name)
		}
		g.checkWidth(count(p.shape[rowAxes:]))
		width += count(p.shape[rowAxes:])
	}
	g.checkWidth(width)
	g.spend(width)

	leading, unused := slices.Clone(ports[0].shape[:rowAxes]), standIns[:]
	for axis, side := range leading {
		if side == 0 && len(unused) == 0 {
			g.refuse("has more than the limit of %d dynamic axes", len(standIns))
		} else if side == 0 {
			leading[axis], unused = unused[0], unused[1:]
		}
	}
	if g.rows = count(leading); g.rows < 0 {
		g.refuse("has a number of rows that is far beyond the limits")
	}
	root, first := dataflow.Input(width), 0
	g.inputWidth = width
	for _, p := range ports {
		columns := span(first, count(p.shape[rowAxes:]))
		v := g.at(root.Pick(columns), slices.Concat(g.marked(leading), p.shape[rowAxes:]), p.element)
		if p.element == stringElement {
			v.columns = columns
		}
		if len(ports) > 1 && len(ports) == width { // as for a DataFrame
			g.feature(first).Name = p.name
		}
		g.values[p.name], first = v, first+len(columns)
	}
}

func (g *graph) checkWidth(width int) {
	if width < 1 || width > sparse.MaxWidth {
		g.refuse("has rows whose width is outside the limit of 1..%d", sparse.MaxWidth)
	}
}

// feature returns the description of an input neuron. Most models have none.
func (g *graph) feature(neuron int) *matrix.Feature {
	if g.features == nil {
		g.features = make(matrix.Features, g.inputWidth)
	}
	return &g.features[neuron]
}

// A category is a text that one column of the inputs may hold.
type category struct {
	column int
	text   string
}

// code returns the number that stands for a text in a column.
func (g *graph) code(column int, text string) float64 {
	feature, key := g.feature(column), category{column, text}
	if _, known := g.codes[key]; !known {
		g.codes[key], feature.Categories = len(feature.Categories), append(feature.Categories, text)
	}
	return float64(g.codes[key])
}

// asNumbers returns two values, of one shape if they are texts, with the codes of any texts in their place.
// It also returns the column of each text, for a result that is to be text again.
func (g *graph) asNumbers(a, b *value) (_, _ *value, columns []int) {
	if a.element != stringElement && b.element != stringElement {
		return a, b, nil
	}
	if a.flow == nil && b.flow != nil {
		b, a, columns = g.asNumbers(b, a)
		return a, b, columns
	}
	if a.columns == nil || b.flow != nil || len(b.data.texts) != g.width(b) {
		g.refuse("can only compare a column of text with constant texts")
	}
	shape := g.common(a.shape, b.shape)
	x := *g.expanded(a, shape)
	places := g.elements(g.expanded(constantOf(floatsOf(span(0, g.width(b))), 0, b.shape...), shape))
	for k, at := range places {
		places[k] = g.code(x.columns[k], b.data.texts[int(at)])
	}
	columns, x.element, x.columns = x.columns, int64Element, nil
	return &x, constantOf(places, int64Element, shape...), columns
}

// acceptUnknown lets the columns of a value hold texts that the model does not list.
func (g *graph) acceptUnknown(x *value) {
	for _, column := range x.columns {
		g.feature(column).Unknown = new(-1)
	}
}

// described returns the features, or nil if the model says nothing of them.
func (g *graph) described(last *dataflow.Step) matrix.Features {
	for i, imputed := range last.Imputed() {
		if imputed {
			g.feature(i).Imputed = true
		}
	}
	for _, column := range g.strict {
		g.feature(column).Unknown = nil
	}
	if err := g.features.Validate(); err != nil {
		g.refuse("has inputs of which %v", err)
	}
	return g.features
}

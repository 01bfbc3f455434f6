package steps

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/sparse"
)

// A Graph lists the operations of a layer that is one. Their matrices are stored as one
// plain layer, the stack, whose output neurons are those of each matrix in turn.
type Graph []operation

// An operation is a [program.Op]. A bound is nil if it is infinite.
type operation struct {
	Kind    string         `json:"kind"`
	Formula string         `json:"formula,omitempty"`
	Src     program.Buffer `json:"src"`
	Dst     program.Buffer `json:"dst"`
	Index   program.Buffer `json:"index,omitempty"`
	In      int            `json:"in"`
	Out     int            `json:"out"`
	Groups  int            `json:"groups,omitempty"`
	Rows    int            `json:"rows,omitempty"` // of a look-up's table
	Lo      *float64       `json:"lo,omitempty"`
	Hi      *float64       `json:"hi,omitempty"`
	P       float64        `json:"p,omitempty"`
	Q       *float64       `json:"q,omitempty"`
}

// UnmarshalJSON counts the operations before it makes room for them, and refuses fields that it doesn't know.
func (g *Graph) UnmarshalJSON(text []byte) error {
	const mostFields = 13
	if bytes.Count(text, []byte(",")) > mostFields*program.MostOps {
		return fmt.Errorf("a graph is over the limit of %d operations", program.MostOps)
	}
	strict := json.NewDecoder(bytes.NewReader(text))
	strict.DisallowUnknownFields()
	return strict.Decode((*[]operation)(g))
}

func finite(bound float64) *float64 {
	if math.IsInf(bound, 0) {
		return nil
	}
	return &bound
}

func orInf(bound *float64, sign int) float64 {
	if bound == nil {
		return math.Inf(sign)
	}
	return *bound
}

// Flatten returns a layer's edges and bias as they are stored: the layer itself, or a graph's stack with its operations.
func Flatten(l *sparse.Layer) (*sparse.Layer, Graph, error) {
	if !l.IsGraph() {
		return l, nil, nil
	}
	bare := *l
	bare.Softmax = 0 // which is one of its [Steps]
	lowered, err := bare.Lower()
	if err != nil {
		return nil, nil, err
	}
	var g Graph
	stack := &sparse.Layer{Start: []int64{0}, Source: make([]int32, 0, l.Edges()), Weight: make([]float64, 0, l.Edges())}
	for _, op := range lowered.Ops {
		o := operation{Kind: op.Kind.String(), Src: op.Src, Dst: op.Dst, Index: op.Index, In: op.In, Out: op.Out, Groups: op.Groups, P: op.P}
		switch op.Kind {
		case program.Product:
			o.Lo, o.Hi = finite(op.Lo), finite(op.Hi)
		case program.Lookup:
			o.Rows = op.Weights.Out
		case program.Map:
			o.Formula, o.Q = op.Formula.String(), finite(op.Q)
		case program.Softmax, program.Reduce, program.Scatter:
			o.Formula = op.Formula.String()
		}
		if g = append(g, o); op.Weights == nil {
			continue
		}
		for j, end := range op.Weights.Start[1:] {
			stack.Start, stack.Bias = append(stack.Start, int64(len(stack.Source))+end), append(stack.Bias, op.Weights.BiasAt(j))
		}
		stack.Source, stack.Weight = append(stack.Source, op.Weights.Source...), append(stack.Weight, op.Weights.Weight...)
	}
	if len(stack.Start) == 1 {
		stack.Start = append(stack.Start, 0)
	}
	if stack.In, stack.Out = g.StackShape(); stack.Out > sparse.MaxWidth {
		return nil, nil, fmt.Errorf("the matrices of a graph have %d output neurons, and at most %d can be stored", stack.Out, sparse.MaxWidth)
	}
	return stack, g, nil
}

// matrixShape returns zeros if the operation has no weights.
func (o *operation) matrixShape() (in, out int) {
	switch o.Kind {
	case program.Product.String():
		return o.In, o.Out
	case program.Lookup.String():
		return o.Out / max(o.Groups, 1), o.Rows
	}
	return 0, 0
}

// StackShape returns the shape of the stack, which is at least 1 × 1.
func (g Graph) StackShape() (in, out int) {
	for i := range g {
		rows, columns := g[i].matrixShape()
		in, out = max(in, rows), out+min(max(columns, 0), sparse.MaxWidth+1)
	}
	return max(in, 1), max(out, 1)
}

// Layer returns the layer of in × out that was flattened to g and a stack, with which it shares arrays.
// It has yet to be given its [Steps], and to be validated.
func (g Graph) Layer(in, out int, stack *sparse.Layer) (*sparse.Layer, error) {
	if err := stack.Validate(); err != nil {
		return nil, err
	}
	ops, first := make([]program.Op[*program.Matrix], len(g)), 0
	for i, o := range g {
		kind, isKind := program.KindNamed(o.Kind)
		formula, isFormula := arith.Named(o.Formula)
		hasFormula := kind == program.Map || kind == program.Softmax || kind == program.Reduce || kind == program.Scatter
		rows, columns := o.matrixShape()
		if !isKind || isFormula != hasFormula || columns < 0 || columns > stack.Out-first {
			return nil, fmt.Errorf("operation %d, %.40q with the formula %.40q, is unknown or does not fit the weights", i+1, o.Kind, o.Formula)
		}
		op := &ops[i]
		*op = program.Op[*program.Matrix]{Kind: kind, Src: o.Src, Dst: o.Dst, Index: o.Index, In: o.In, Out: o.Out, Groups: o.Groups, Formula: max(formula, 0), P: o.P}
		switch kind {
		case program.Product:
			op.Lo, op.Hi = orInf(o.Lo, -1), orInf(o.Hi, 1)
		case program.Map:
			op.Q = orInf(o.Q, 1)
		}
		if kind.HasWeights() {
			op.Weights, first = columnsOf(stack, first, columns), first+columns
			op.Weights.In, op.Weights.Table = rows, kind == program.Lookup
		}
	}
	l := sparse.GraphLayer(ops)
	if l.In != in || l.Out != out || l.Edges() != stack.Edges() {
		return nil, errors.New("its operations do not have its shape, or leave some of its edges out")
	}
	return l, nil
}

func columnsOf(stack *sparse.Layer, first, n int) *program.Matrix {
	lo, hi := stack.Start[first], stack.Start[first+n]
	m := &program.Matrix{Out: n, Start: make([]int64, n+1), Source: stack.Source[lo:hi], Weight: stack.Weight[lo:hi], Bias: make([]float64, n)}
	for j := range n {
		m.Start[j+1], m.Bias[j] = stack.Start[first+j+1]-lo, stack.BiasAt(first+j)
	}
	return m
}

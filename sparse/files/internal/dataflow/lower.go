package dataflow

import (
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files/internal/chain"
)

// A result is the number of the operation that gives it. Result 0 is the layer's input.
type result = int

// A listing is operations that name their inputs by result, in the order of [Step.inputs].
type listing struct {
	ops    []Op
	inputs [][]result
	edges  int
}

func (l *listing) add(op Op, inputs ...result) result {
	if op.In = l.ops[inputs[0]].Out; op.Weights != nil {
		l.edges += op.Weights.Edges()
	}
	l.ops, l.inputs = append(l.ops, op), append(l.inputs, inputs)
	return len(l.ops) - 1
}

// lower reads the stretch's weights, and returns it as one layer.
func (s stretch) lower(admit memory.Admit) (*sparse.Layer, error) {
	l := &listing{ops: []Op{{Out: s.from.Width}}, inputs: [][]result{nil}}
	admitMore := func(size memory.LayerSize) error {
		return admit(memory.LayerSize{In: s.from.Width, Out: s.last().Width, Edges: l.edges + size.Edges, Scratch: size.Scratch})
	}
	results, readers, products := map[*Step]result{s.from: 0}, map[*Step]int{}, map[*Step]int{}
	for _, step := range s.steps {
		for _, in := range step.inputs {
			if readers[in]++; step.add != nil && step.weights != nil {
				products[in]++
			}
		}
	}
	shared := map[*Step]bool{} // scales that go into the weights of each product that reads them, as an RMSNorm's do before a gate
	for rest := s.steps; len(rest) > 0; {
		var inputs []result
		for _, in := range rest[0].inputs {
			if in.values != nil {
				results[in] = l.addConstant(in.values, in.Width)
			}
			inputs = append(inputs, results[in])
		}
		// Steps that layers can describe are fused with each other, unless something else reads what lies between.
		n := 1
		for rest[0].add != nil && n < len(rest) && rest[n].add != nil && rest[n].inputs[0] == rest[n-1] && readers[rest[n-1]] == 1 {
			n++
		}
		var err error
		switch first := rest[0]; {
		case first.add == nil:
			results[first], err = l.addOp(first, inputs, admitMore)
		case n == 1 && first.onlyScales && readers[first] > 0 && products[first] == readers[first]:
			results[first], shared[first] = inputs[0], true
		case shared[first.inputs[0]]:
			results[rest[n-1]], err = l.addRun(slices.Concat(first.inputs, rest[:n]), inputs[0], admitMore)
		default:
			results[rest[n-1]], err = l.addRun(rest[:n], inputs[0], admitMore)
		}
		if err != nil {
			return nil, err
		}
		rest = rest[n:]
	}
	layer := sparse.GraphLayer(l.inBuffers())
	return layer, layer.Validate()
}

func (l *listing) addOp(s *Step, inputs []result, admit memory.Admit) (_ result, err error) {
	op := s.op
	if op.Kind == program.Lookup {
		op.Weights, err = s.weights.Table(s.rows, op.Out/op.Groups, admit)
	}
	return l.add(op, inputs...), err
}

func (l *listing) addRun(run []*Step, latest result, admit memory.Admit) (result, error) {
	c := chain.New(run[0].inputs[0].Width)
	for _, s := range run {
		s.add(c)
	}
	for i := range c.Len() {
		layer, err := c.Part(i, admit)
		if err != nil {
			return 0, err
		}
		lowered, err := layer.Lower()
		if err != nil {
			return 0, err
		}
		for _, op := range lowered.Ops {
			switch {
			case op.ReadsDst():
				latest = l.add(op, latest, latest)
			case !changesNothing(op):
				latest = l.add(op, latest)
			}
		}
	}
	return latest, nil
}

// changesNothing reports whether an operation is the product that a layer must have, even if it is only an activation or a norm.
func changesNothing(op Op) bool {
	m := op.Weights
	if op.Kind != program.Product || m.In != m.Out || m.Edges() != m.Out || !math.IsInf(op.Lo, -1) || !math.IsInf(op.Hi, 1) {
		return false
	}
	for j, source := range m.Source {
		if m.Start[j] != int64(j) || int(source) != j || m.Weight[j] != 1 || m.BiasAt(j) != 0 {
			return false
		}
	}
	return true
}

// addConstant adds a product with a bias and no edges. A bias must be finite, so any other value is made by dividing by zero.
func (l *listing) addConstant(values []float64, width int) result {
	fill := func(bias []float64) result {
		latest := len(l.ops) - 1 // which is sure to be in a buffer
		m := &program.Matrix{In: l.ops[latest].Out, Out: width, Start: make([]int64, width+1), Bias: bias}
		return l.add(Op{Kind: program.Product, Out: width, Weights: m, Lo: math.Inf(-1), Hi: math.Inf(1)}, latest)
	}
	above, below := slices.Clone(values), slices.Repeat([]float64{1}, len(values))
	for j, x := range values {
		if math.IsInf(x, 0) {
			above[j], below[j] = math.Copysign(1, x), 0
		} else if math.IsNaN(x) {
			above[j], below[j] = 0, 0
		}
	}
	if !slices.Contains(below, 0) {
		return fill(above)
	}
	return l.add(Op{Kind: program.Map, Out: width, Formula: arith.Divide}, fill(below), fill(above))
}

// inBuffers returns the operations with a buffer for each result, which is used again once the result has been read for the last time.
func (l *listing) inBuffers() (ops []Op) {
	lastRead, at := make([]int, len(l.ops)), make([]program.Buffer, len(l.ops))
	for i, inputs := range l.inputs {
		for _, in := range inputs {
			lastRead[in] = i
		}
	}
	held := [program.MostBuffers + 1]bool{true}
	take := func() program.Buffer {
		free := slices.Index(held[:program.MostBuffers], false)
		if free < 0 {
			return program.MostBuffers // which is refused
		}
		held[free] = true
		return program.Buffer(free)
	}
	for i := 1; i < len(l.ops); i++ {
		op, inputs := l.ops[i], l.inputs[i]
		if op.Kind == program.Map && (op.Formula == arith.Add || op.Formula == arith.Multiply) && lastRead[inputs[1]] > i {
			slices.Reverse(inputs) // which may spare a copy
		}
		if op.Src = at[inputs[0]]; op.Kind.HasIndex() {
			op.Index = at[inputs[len(inputs)-1]]
		}
		switch {
		case !op.ReadsDst() && op.Kind == program.Map && lastRead[inputs[0]] == i:
			op.Dst = op.Src
		case !op.ReadsDst():
			op.Dst = take()
		case lastRead[inputs[1]] == i && (op.Kind != program.Scatter || inputs[1] != inputs[0] && inputs[1] != inputs[2]):
			op.Dst = at[inputs[1]]
		default:
			op.Dst = take()
			ops = append(ops, Op{Kind: program.Map, Formula: arith.Copy, Src: at[inputs[1]], Dst: op.Dst, In: op.Out, Out: op.Out})
		}
		if op.Kind == program.Softmax {
			op.Src = op.Dst
		}
		for _, in := range inputs {
			if lastRead[in] == i && at[in] != op.Dst {
				held[at[in]] = false
			}
		}
		ops, at[i] = append(ops, op), op.Dst
	}
	return ops
}

package stagetest

import (
	"math"

	"github.com/stretchr/testify/require"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// These cases cover layers that are graphs of operations.

// An Op is an operation of a graph.
type Op = program.Op[*program.Matrix]

// Product returns a layer's weights and bias as an operation.
func Product(l *sparse.Layer, src, dst program.Buffer) Op {
	m := &program.Matrix{In: l.In, Out: l.Out, Start: l.Start, Source: l.Source, Weight: l.Weight, Bias: l.Bias}
	return Op{Kind: program.Product, Src: src, Dst: dst, In: l.In, Out: l.Out, Weights: m, Lo: math.Inf(-1), Hi: math.Inf(1)}
}

// Table returns a layer's weights as a table, with a row for each of its output neurons.
func Table(l *sparse.Layer) *program.Matrix {
	return &program.Matrix{In: l.In, Out: l.Out, Start: l.Start, Source: l.Source, Weight: l.Weight, Table: true}
}

// Map returns a map with no cap.
func Map(f arith.Formula, src, dst program.Buffer, width int) Op {
	return Op{Kind: program.Map, Formula: f, Src: src, Dst: dst, In: width, Out: width, P: 0.5, Q: math.Inf(1)}
}

// part copies n of the width neurons of buffer 0, from first on.
func part(width, first, n int, dst program.Buffer) Op {
	l := sparse.Identity(n)
	for j := range l.Source {
		l.Source[j] += int32(first)
	}
	l.In = width
	return Product(l, 0, dst)
}

// checkGraph loads some operations as layer 0, and runs rows through them.
func (r *Rig[T]) checkGraph(rows stage.Rows[T], ops ...Op) {
	r.Helper()
	r.Load(0, sparse.GraphLayer(ops))
	last := ops[len(ops)-1]
	require.NoError(r, r.Try(r.Job(0, 1, rows)), "%v %v of %d × %d in %d groups", last.Kind, last.Formula, last.In, last.Out, last.Groups)
}

// formulas gives each one numbers of every size, and every pair of the special ones.
func formulas[T sparse.Float](r *Rig[T]) {
	const width = 5
	special := []float64{0, 0.5, -2.5, 1, math.Inf(1), math.Inf(-1), math.NaN(), 3e38, -1e-42}
	rows := r.Dense(35, 2*width)
	for k := range 35 * width {
		x, y := math.Pow(-1.4, float64(k-130))*(1+r.random.Float64()), r.random.NormFloat64()
		if k < len(special)*len(special) {
			x, y = special[k%len(special)], special[k/len(special)]
		}
		rows.Row(k / width)[k%width], rows.Row(k / width)[width+k%width] = T(x), T(y)
	}
	for f := arith.Formula(0); f.String() != ""; f++ {
		if f.Maps() && f != arith.Softmax { // which is only for x ≤ p
			r.checkGraph(rows, part(2*width, 0, width, 1), part(2*width, width, width, 2), Map(f, 1, 2, width))
		}
	}
}

// groups runs the operations that work on runs of neurons, with ties, and with indices of which a few are not valid.
func groups[T sparse.Float](r *Rig[T]) {
	for _, c := range []struct{ groups, n, k int }{{1, 1, 1}, {1, 150, 9}, {5, 15, 3}, {3, 6, 6}} {
		wide, few := c.groups*c.n, c.groups*c.k
		width := wide + 2*few
		rows := r.Dense(35, width)
		for i := range rows.IDs {
			for j := range few {
				rows.Row(i)[wide+j] = T(r.random.IntN(2*c.n) - c.n)
			}
		}
		for i, x := range []float64{float64(c.n), float64(-c.n - 1), 0.5, math.NaN(), math.Inf(1), 1e30} {
			rows.Row(i)[wide+few-1], rows.Row(10 + i)[i%wide], rows.Row(20 + i)[width-1] = T(x), T(x), T(x)
		}
		run := func(op Op) {
			op.Groups = c.groups
			r.checkGraph(rows, part(width, 0, wide, 1), part(width, wide, few, 2), part(width, wide+few, few, 3), op)
		}
		for _, f := range []arith.Formula{arith.Sum, arith.SumSquares, arith.Largest, arith.Product} {
			run(Op{Kind: program.Reduce, Formula: f, Src: 1, In: wide, Out: c.groups})
		}
		run(Op{Kind: program.TopK, Src: 1, In: wide, Out: few})
		run(Op{Kind: program.Take, Src: 1, Index: 2, In: wide, Out: few})
		for _, f := range []arith.Formula{arith.Copy, arith.Add} {
			run(Op{Kind: program.Scatter, Formula: f, Src: 3, Dst: 1, Index: 2, In: few, Out: wide})
		}
		const columns = 70
		for _, edges := range []int{2, columns - 1} {
			run(Op{Kind: program.Lookup, Weights: Table(r.Layer(columns, Group{c.n, 1, edges})), Src: 3, Index: 2, In: few, Out: c.groups * columns})
		}
	}
}

// graphs runs graphs among plain layers. They hold more buffers than those, and wider ones, and end in different buffers.
func graphs[T sparse.Float](r *Rig[T]) {
	const in, wide = mixedWidth, 100
	widen := func() *sparse.Layer { return r.Layer(in, Group{1, 16, 9}, Group{wide - 16, 1, 5}) }
	gated := sparse.GraphLayer([]Op{
		{Kind: program.Normalize, Dst: 1, In: in, Out: in, P: 1e-5},
		Product(widen(), 1, 4), Map(arith.SiLU, 4, 2, wide), Product(widen(), 1, 3), Map(arith.Multiply, 2, 3, wide),
		Product(r.Layer(wide, Group{in, 1, 7}), 3, 5), Map(arith.Add, 0, 5, in), Map(arith.Multiply, 5, 5, in),
	})
	inPlace := sparse.GraphLayer([]Op{Map(arith.Floor, 0, 0, in)}) // which kills the faint rows
	softened := sparse.GraphLayer([]Op{Product(widen(), 0, 1), Product(r.Layer(wide, Group{in, 1, 7}), 1, 0), Map(arith.ELU, 0, 2, in)})
	softened.Softmax = sparse.Probabilities
	plain := r.mixed(2)
	plain[1].Residual = 1
	layers := []*sparse.Layer{inPlace, gated, plain[0], gated, plain[1], softened}
	r.Load(0, layers...)
	for first := range layers {
		job := r.Job(first, len(layers), Sparse(r.Dense(9+8*first, in)))
		job.DropFrom = len(layers) - 1 // since the layers bring rows of zeros back to life
		r.Check(job)
	}
	left := r.Check(r.Job(0, 1, r.Dense(70, in)))
	require.True(r, 0 < left && left < 70, "the case must lose some rows")

	opener := *plain[0]
	opener.Residual = 2
	r.Load(0, &opener, gated)
	require.ErrorContains(r, r.Try(r.Job(0, 2, r.Dense(1, in))), "layer 2 is a graph")
}

package stagetest

import (
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/internal/program"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// oracle returns what a job's Out must hold, values included.
func oracle[T sparse.Float](layers map[int]*program.Layer[*program.Matrix], job stage.Job[T]) (stage.Rows[T], error) {
	var blocks []program.Block[*program.Matrix]
	for block, err := range program.Loaded(job.First, job.End, func(index int) *program.Layer[*program.Matrix] { return layers[index] }) {
		if err != nil {
			return stage.Rows[T]{}, err
		}
		blocks = append(blocks, block)
	}
	out := stage.Rows[T]{Width: layers[job.End-1].Out}
	for _, part := range job.In {
	rows:
		for i, id := range part.IDs {
			row := denseRow(&part, i)
			for _, block := range blocks {
				row = forward(block, row)
				if block.End > job.DropFrom && !slices.ContainsFunc(row, func(x T) bool { return x != 0 }) {
					continue rows
				}
			}
			out.IDs, out.Values = append(out.IDs, id), append(out.Values, row...)
		}
	}
	return out, nil
}

func denseRow[T sparse.Float](rows *stage.Rows[T], i int) []T {
	if rows.Sparse == nil {
		return rows.Row(i)
	}
	row := make([]T, rows.Width)
	indices, values := rows.Sparse.Row(i)
	for k, index := range indices {
		row[index] = values[k]
	}
	return row
}

// forward takes one row through a block.
func forward[T sparse.Float](block program.Block[*program.Matrix], row []T) []T {
	buffers := [program.MostBuffers][]T{row}
	for _, op := range block.Ops {
		x := buffers[op.Src]
		switch op.Kind {
		case program.Product:
			buffers[op.Dst] = multiply(x, op.Weights, T(op.Lo), T(op.Hi))
		case program.Map:
			f, y := arith.Func[T](op.Formula), make([]T, op.Out)
			if op.ReadsDst() {
				copy(y, buffers[op.Dst])
			}
			for j := range y {
				y[j] = f(x[j], y[j], T(op.P), T(op.Q))
			}
			buffers[op.Dst] = y
		case program.Normalize:
			buffers[op.Dst] = layerNorm(x, T(op.P))
		case program.Softmax:
			buffers[op.Dst] = softmax(x, op.Formula)
		default:
			buffers[op.Dst] = program.ByGroups(&op, func(b program.Buffer) []T { return buffers[b] })
		}
	}
	return buffers[block.Last().Dst]
}

func multiply[T sparse.Float](in []T, m *program.Matrix, lo, hi T) []T {
	out := make([]T, m.Out)
	for j := range out {
		var x T
		sources, weights := m.Column(j)
		for k, source := range sources {
			x = arith.FMA(T(weights[k]), in[source], x)
		}
		x += T(m.BiasAt(j))
		if x < lo {
			x = lo
		}
		if x > hi {
			x = hi
		}
		out[j] = x
	}
	return out
}

func mapped[T sparse.Float](f arith.Formula, row []T, p, q T) []T {
	out, step := make([]T, len(row)), arith.Func[T](f)
	for j, x := range row {
		out[j] = step(x, 0, p, q)
	}
	return out
}

func layerNorm[T sparse.Float](row []T, epsilon T) []T {
	mean := arith.Reduce(arith.Sum, row, 0) / T(len(row))
	squares := arith.Reduce(arith.SumSquares, row, mean)
	return mapped(arith.Standardize, row, mean, arith.InverseDeviation(squares, len(row), epsilon))
}

func softmax[T sparse.Float](row []T, f arith.Formula) []T {
	greatest := arith.Reduce(arith.Greatest, row, 0)
	sum := arith.Reduce(arith.SumExp, row, greatest)
	if f == arith.LogSoftmax {
		sum = arith.Func[T](arith.Log)(sum, 0, 0, 0)
	}
	return mapped(f, row, greatest, sum)
}

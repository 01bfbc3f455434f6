package stagetest

import (
	"math"
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/arith"
	"github.com/millrace-hpc/millrace/internal/stage"
	"github.com/millrace-hpc/millrace/sparse"
)

// oracle returns what a job's Out must hold, values included.
func oracle[T sparse.Float](layers map[int]*sparse.Layer, job stage.Job[T]) stage.Rows[T] {
	out := stage.Rows[T]{Width: layers[job.End-1].Out}
	for _, part := range job.In {
	rows:
		for i, id := range part.IDs {
			row := denseRow(&part, i)
			var entered []T
			blockEnd := 0
			for index := job.First; index < job.End; index++ {
				l := layers[index]
				if l.Residual > 0 {
					entered, blockEnd = row, index+l.Residual
				}
				if row = forward(l, row); index+1 == blockEnd {
					for j, x := range entered {
						row[j] += x
					}
				}
				if l.Softmax != 0 {
					row = softmax(row, l.Softmax)
				}
				if index >= job.DropFrom && index+1 >= blockEnd && !slices.ContainsFunc(row, func(x T) bool { return x != 0 }) {
					continue rows
				}
			}
			out.IDs, out.Values = append(out.IDs, id), append(out.Values, row...)
		}
	}
	return out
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

// forward takes the steps of a layer up to its cap.
func forward[T sparse.Float](l *sparse.Layer, in []T) []T {
	if l.LayerNorm {
		in = layerNorm(in, T(l.Epsilon))
	}
	in = slices.Clone(in)
	for i := range in {
		if len(l.Scale) > 0 {
			in[i] = arith.FMA(in[i], T(l.Scale[i%len(l.Scale)]), 0)
		}
		if len(l.Shift) > 0 {
			in[i] += T(l.Shift[i%len(l.Shift)])
		}
	}
	lo, hi := l.Bounds()
	out := make([]T, l.Out)
	for j := range out {
		var x T
		sources, weights := l.Column(j)
		for k, source := range sources {
			x = arith.FMA(T(weights[k]), in[source], x)
		}
		x += T(l.BiasAt(j))
		if l.Activation != sparse.ReLU {
			x = arith.Func[T](arith.Formula(l.Activation))(x, 0, T(l.Slope), T(hi))
		}
		if x < T(lo) {
			x = T(lo)
		}
		if x > T(hi) {
			x = T(hi)
		}
		out[j] = x
	}
	return out
}

// reduce applies a reduction to a row, and joins its partial results with another.
func reduce[T sparse.Float](f, join arith.Formula, row []T, start, p T) T {
	step, both := arith.Func[T](f), arith.Func[T](join)
	partial := [arith.Partials]T{start, start, start, start}
	for j, x := range row {
		partial[j%len(partial)] = step(x, partial[j%len(partial)], p, 0)
	}
	return both(both(partial[3], partial[1], 0, 0), both(partial[2], partial[0], 0, 0), 0, 0)
}

func mapped[T sparse.Float](f arith.Formula, row []T, p, q T) []T {
	out, step := make([]T, len(row)), arith.Func[T](f)
	for j, x := range row {
		out[j] = step(x, 0, p, q)
	}
	return out
}

func layerNorm[T sparse.Float](row []T, epsilon T) []T {
	mean := reduce(arith.Sum, arith.Sum, row, 0, 0) / T(len(row))
	squares := reduce(arith.SumSquares, arith.Sum, row, 0, mean)
	return mapped(arith.Standardize, row, mean, arith.InverseDeviation(squares, len(row), epsilon))
}

func softmax[T sparse.Float](row []T, kind sparse.Softmax) []T {
	greatest := reduce(arith.Greatest, arith.Greatest, row, T(math.Inf(-1)), 0)
	sum := reduce(arith.SumExp, arith.Sum, row, 0, greatest)
	if kind == sparse.Probabilities {
		return mapped(arith.Softmax, row, greatest, sum)
	}
	return mapped(arith.LogSoftmax, row, greatest, arith.Func[T](arith.Log)(sum, 0, 0, 0))
}

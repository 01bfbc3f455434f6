package stagetest

import (
	"math"
	"slices"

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
			for l := job.First; l < job.End; l++ {
				row = forward(layers[l], row)
				if l >= job.DropFrom && !slices.ContainsFunc(row, func(x T) bool { return x != 0 }) {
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

func forward[T sparse.Float](l *sparse.Layer, in []T) []T {
	lo, hi := l.Bounds()
	out := make([]T, l.Out)
	for j := range out {
		var x T
		sources, weights := l.Column(j)
		for k, source := range sources {
			x = fma(T(weights[k]), in[source], x)
		}
		x += T(l.BiasAt(j))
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

// fma returns a×b + c, rounded once.
func fma[T sparse.Float](a, b, c T) T {
	if _, double := any(a).(float64); double {
		return T(math.FMA(float64(a), float64(b), float64(c)))
	}
	// The product is exact in float64, but rounding the sum to float64 and then
	// to float32 can land on a false tie. Rounding the first step to an odd
	// last bit cannot. The sum's error is found by Knuth's two-sum.
	p, q := float64(a)*float64(b), float64(c)
	sum := p + q
	fromQ := sum - p
	lost := (p - (sum - fromQ)) + (q - fromQ)
	if (lost < 0 || lost > 0) && math.Float64bits(sum)&1 == 0 {
		sum = math.Nextafter(sum, math.Copysign(math.Inf(1), lost))
	}
	return T(sum)
}

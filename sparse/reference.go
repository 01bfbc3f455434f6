package sparse

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/millrace-hpc/millrace/internal/residual"
)

// Reference runs a batch through a network in float64, as plainly as it can be
// done: every row passes through every layer. It holds the activations of all
// rows densely, so it suits checks and not large runs.
func Reference[T Float](ctx context.Context, network Network, batch *Batch[T]) (*Output[float64], error) {
	if network == nil {
		return nil, errors.New("the network is nil")
	}
	if err := batch.Validate(); err != nil {
		return nil, fmt.Errorf("inputs: %w", err)
	}
	rows, width := batch.Dims()

	// y is [neuron, row]. gonum has no empty matrices, hence the spare column.
	y := mat.NewDense(width, max(rows, 1), nil)
	for i := range rows {
		index, value := batch.Row(i)
		for k, at := range index {
			y.Set(int(at), i, float64(value[k]))
		}
	}

	var blocks residual.Tracker
	var entered *mat.Dense // what entered the latest residual block
	number := 0
	for l, err := range network.Layers(ctx, 0, network.Len()) {
		if err != nil {
			return nil, err
		}
		number++
		if err := l.Validate(); err != nil {
			return nil, fmt.Errorf("layer %d: %w", number, err)
		}
		if l.In != width {
			return nil, fmt.Errorf("layer %d takes %d neurons, but is given %d", number, l.In, width)
		}
		ends, err := blocks.Next(number, l.In, l.Out, l.Residual)
		if err != nil {
			return nil, err
		}
		if l.Residual > 0 {
			entered = y
		}
		y, width = l.apply(l.prepare(y)), l.Out
		if ends {
			y.Add(y, entered)
		}
		if l.Softmax != 0 {
			y = mapRows(y, l.softmax)
		}
	}
	if err := blocks.End(); err != nil {
		return nil, err
	}

	out := &Output[float64]{Rows: rows, Width: width}
	for i := range rows {
		if row := mat.Col(nil, i, y); slices.ContainsFunc(row, notZero) {
			out.Live, out.Values = append(out.Live, i), append(out.Values, row...)
		}
	}
	return out, nil
}

// mapRows returns a copy of y, which is shaped [neuron, row], with each row changed by f.
func mapRows(y *mat.Dense, f func(row []float64)) *mat.Dense {
	rows := mat.DenseCopyOf(y.T())
	for i := range rows.RawMatrix().Rows {
		f(rows.RawRowView(i))
	}
	return mat.DenseCopyOf(rows.T())
}

// prepare takes the steps that come before the product.
func (l *Layer) prepare(y *mat.Dense) *mat.Dense {
	if !l.LayerNorm && len(l.Scale) == 0 && len(l.Shift) == 0 {
		return y
	}
	return mapRows(y, func(row []float64) {
		if n := float64(len(row)); l.LayerNorm {
			floats.AddConst(-floats.Sum(row)/n, row)
			floats.Scale(1/math.Sqrt(floats.Dot(row, row)/n+l.Epsilon), row)
		}
		for i, x := range row {
			row[i] = x*perNeuron(l.Scale, i, 1) + perNeuron(l.Shift, i, 0)
		}
	})
}

func (l *Layer) softmax(row []float64) {
	floats.AddConst(-floats.Max(row), row)
	floats.AddConst(-floats.LogSumExp(row), row)
	if l.Softmax == Probabilities {
		for j, x := range row {
			row[j] = math.Exp(x)
		}
	}
}

// apply maps activations shaped [in, row] to activations shaped [out, row].
func (l *Layer) apply(y *mat.Dense) *mat.Dense {
	_, rows := y.Dims()
	next := mat.NewDense(l.Out, rows, nil)
	lo, hi := l.Bounds()
	for j := range l.Out {
		sums, bias := next.RawRowView(j), l.BiasAt(j)
		sources, weights := l.Column(j)
		for k, source := range sources {
			floats.AddScaled(sums, weights[k], y.RawRowView(int(source)))
		}
		for i, sum := range sums {
			sums[i] = min(max(l.activate(sum+bias), lo), hi)
		}
	}
	return next
}

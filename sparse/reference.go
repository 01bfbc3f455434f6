package sparse

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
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
		y, width = l.apply(y), l.Out
	}

	out := &Output[float64]{Rows: rows, Width: width}
	for i := range rows {
		if row := mat.Col(nil, i, y); slices.ContainsFunc(row, func(x float64) bool { return x != 0 }) {
			out.Live, out.Values = append(out.Live, i), append(out.Values, row...)
		}
	}
	return out, nil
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
			sums[i] = min(max(sum+bias, lo), hi)
		}
	}
	return next
}

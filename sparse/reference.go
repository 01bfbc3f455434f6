package sparse

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/millrace-hpc/millrace/internal/program"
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

	layers := func(yield func(*program.Layer[*program.Matrix], error) bool) {
		number := 0
		for l, err := range network.Layers(ctx, 0, network.Len()) {
			if number++; err != nil {
				yield(nil, err)
				return
			}
			if err := l.Validate(); err != nil {
				yield(nil, fmt.Errorf("layer %d: %w", number, err))
				return
			}
			if !yield(l.operations(), nil) {
				return
			}
		}
	}
	for block, err := range program.Blocks(0, layers) {
		if err != nil {
			return nil, err
		}
		if takes := block.Ops[0].In; takes != width {
			return nil, fmt.Errorf("the inputs have %d neurons, but the network takes %d", width, takes)
		}
		y, width = program.Reference(block, y), block.Last().Out
	}

	out := &Output[float64]{Rows: rows, Width: width}
	for i := range rows {
		if row := mat.Col(nil, i, y); slices.ContainsFunc(row, notZero) {
			out.Live, out.Values = append(out.Live, i), append(out.Values, row...)
		}
	}
	return out, nil
}

package files

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace-hpc/millrace/internal/fileio/infile"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/sparse"
)

var errNoVector = errors.New("it is no vector")

// readBias reads the bias file of a layer with out neurons: a row or a column in any
// matrix format, or lines of an index and a value. It may have one value for them all.
func (f *layerFiles) readBias(ctx context.Context, name string, out int) ([]float64, error) {
	// Few lines of few numbers don't show their format, but the vector's length does.
	values, err := f.readVector(ctx, name, out, matrix.Table)
	if errors.Is(err, errNoVector) {
		if triplets, failed := f.readVector(ctx, name, out, matrix.Triplets); failed == nil {
			return triplets, nil
		}
	}
	return values, infile.Wrap(f.container.path(name), err)
}

func (f *layerFiles) readVector(ctx context.Context, name string, out int, format matrix.Format) ([]float64, error) {
	bound := matrix.Bound{Size: sparse.MaxWidth, Reason: "the limit for a layer"}
	if format == matrix.Triplets {
		bound.Size = out
	}
	entries := matrix.Collector[float64]{Base: f.format.Base()}
	rows, cols := 0, 0
	req := &matrix.Request[float64]{Hints: matrix.Hints{Format: format, Checked: true}, Rows: bound, Cols: bound, Add: entries.Add}
	req.Shape = func(r, c int) error {
		if rows, cols = r, c; min(r, c) == 1 && (r*c == out || r*c == 1) || req.Format == matrix.Table && c == 2 && r <= out {
			return nil
		}
		return fmt.Errorf("%w of biases for the layer's %d neurons, but %d × %d; layers are [in, out], or [out, in] with Options.Transpose", errNoVector, out, r, c)
	}
	if err := f.read(ctx, name, req); err != nil {
		return nil, err
	}
	all, err := entries.Compress(0, max(rows, entries.Lists))
	switch {
	case err != nil:
		return nil, err
	case cols == 2 && rows*cols != out || cols == 2 && rows > 1:
		return indexedBias(all, out, f.format.Base())
	case min(entries.Lists, entries.Width) > 1:
		return nil, errNoVector
	case rows*cols == 1:
		out = 1
	}
	values := make([]float64, out)
	for row := range len(all.Start) - 1 {
		index, value := all.Row(row)
		for k, col := range index {
			values[row+int(col)] = value[k] // one of them is 0
		}
	}
	return values, nil
}

// indexedBias takes rows of an index and a value.
func indexedBias(rows *sparse.Batch[float64], out, base int) ([]float64, error) {
	values, last := make([]float64, out), -1
	for i := range len(rows.Start) - 1 {
		var pair [2]float64
		index, value := rows.Row(i)
		for k, at := range index {
			pair[at] = value[k]
		}
		j := int(pair[0]) - base
		if pair[0] != float64(j+base) || j <= last || j >= out {
			return nil, fmt.Errorf("two columns are a neuron and its bias, but %v is no neuron within %d..%d that follows the last; if they count from 0, set Options.ZeroBased", pair[0], base, out-1+base)
		}
		values[j], last = pair[1], j
	}
	return values, nil
}

package files

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/internal/fileio/infile"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/text"
)

// ReadLabels returns the true class of each input, as text. A number has its
// shortest form, so 5.0 is "5". The file is text with one label a line, or an
// .npy or idx array: a vector, or a one-hot row for each input.
func ReadLabels(path string) ([]string, error) { return infile.Read(path, readLabels) }

func readLabels(s *infile.Source) ([]string, error) {
	if s.Format == infile.Text {
		return text.ReadLabels(context.Background(), s)
	}
	if s.Format != infile.NPY && s.Format != infile.IDX {
		return nil, errors.New("labels must be text, .npy or idx")
	}
	var entries matrix.Collector[float64]
	var rows, cols int
	req := &matrix.Request[float64]{Hints: matrix.Hints{Width: 1}, Add: entries.Add, Shape: func(r, c int) error {
		if rows, cols = r, c; cols == 0 {
			return errors.New("the labels have no columns")
		}
		return nil
	}}
	if err := infile.ReadMatrix(context.Background(), s, req); err != nil {
		return nil, err
	}
	all, err := entries.Compress(0, rows)
	if err != nil {
		return nil, err
	}
	labels := slices.Repeat([]string{"0"}, rows)
	for i := range labels {
		switch index, value := all.Row(i); {
		case cols == 1 && len(value) == 1:
			labels[i] = matrix.Label(value[0])
		case len(value) == 1 && value[0] == 1:
			labels[i] = matrix.Label(float64(index[0]))
		case cols > 1:
			return nil, fmt.Errorf("labels are a vector or one-hot rows, but row %d of this %d × %d array is not one-hot", i+1, rows, cols)
		}
	}
	return labels, nil
}

package files

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/text"
	"github.com/millrace-hpc/millrace/sparse"
)

// ReadLabels returns the true class of each input, as text. A number has its
// shortest form, so 5.0 is "5". The file is text with one label a line, or an
// .npy or idx array: a vector, or a one-hot row for each input.
func ReadLabels(path string) ([]string, error) {
	s, err := openSource(path)
	if err != nil {
		return nil, inFile(path, err)
	}
	defer s.close()
	var labels []string
	if s.format == textFormat {
		labels, err = text.ReadLabels(context.Background(), s)
	} else {
		labels, err = readLabelArray(s)
	}
	if err = s.stored.Verdict(err); err != nil {
		return nil, inFile(path, err)
	}
	return labels, nil
}

func readLabelArray(s *source) ([]string, error) {
	if s.format != npyFormat && s.format != idxFormat {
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
	if err := readMatrix(context.Background(), s, req); err != nil {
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

// Labels returns the true classes that came with the inputs, in the form of
// [ReadLabels], or nil. They are a table's label column, or svmlight's targets.
func (in *Inputs[T]) Labels() []string { return slices.Collect(in.AllLabels()) }

// AllLabels yields what [Inputs.Labels] returns, without the memory that the list takes.
func (in *Inputs[T]) AllLabels() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, s := range in.shards {
			for label := range s.labels.All() {
				if !yield(label) {
					return
				}
			}
		}
	}
}

// MayHaveLabels reports, from their first lines alone, whether the inputs that
// [OpenShards] would open have labels. It leaves a pipe unread, and says that it may.
func MayHaveLabels(paths []string, width int, options Options) bool {
	paths, _ = listShards(paths, func(error) {})
	if len(paths) == 0 || width < 0 || width > sparse.MaxWidth {
		return false
	}
	if isStream(paths[0]) {
		return options.Format != Triplets
	}
	s, err := openSource(paths[0])
	if err != nil {
		return false
	}
	defer s.close()
	return s.format == textFormat && text.HasLabels(s, options.inputHints(width))
}

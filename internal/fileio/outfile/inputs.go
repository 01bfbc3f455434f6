package outfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/millrace-hpc/millrace/internal/argument"
	"github.com/millrace-hpc/millrace/internal/fileio/atomicfile"
	"github.com/millrace-hpc/millrace/internal/fileio/dataset"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/packed"
	"github.com/millrace-hpc/millrace/sparse"
)

// batchEntries is about how many entries are taken from inputs at a time.
const batchEntries = 1 << 19

// WriteInputs opens the inputs only once it knows that it can write them. It
// tells open where scratch files belong.
func WriteInputs[T sparse.Float](ctx context.Context, path string, open func(folder string) (sparse.Inputs[T], error)) error {
	if err := argument.Require("context", ctx); err != nil {
		return err
	}
	if IsPacked(path) {
		return WritePacked(path, func(file *atomicfile.File) error {
			inputs, err := open(file.Folder())
			if err != nil {
				return err
			}
			_, width := inputs.Dims()
			read, ok := inputs.(*dataset.Inputs[T])
			return packed.WriteInputs(file, width, ok && read.ExactWidth(), batches(ctx, inputs))
		})
	}

	m, err := createMatrix[T](path)
	if errors.Is(err, ErrExtension) {
		return fmt.Errorf("%w, or %s", err, packed.Extension)
	} else if err != nil {
		return err
	}
	defer m.Discard()
	inputs, err := open(m.file.Folder())
	if err != nil {
		return err
	}
	m.begin(inputs.Dims())
	if m.dense {
		err = writeRows(ctx, m, inputs)
	} else if _, triplets := separatorFor(path); triplets {
		err = writeTriplets(ctx, m, inputs)
	} else {
		err = writeColumns(ctx, m, inputs)
	}
	if err != nil {
		return err
	}
	return m.Commit()
}

func writeRows[T sparse.Float](ctx context.Context, m *matrixFile[T], inputs sparse.Inputs[T]) error {
	row, dense := 0, make([]T, m.cols)
	for b, err := range batches(ctx, inputs) {
		if err != nil {
			return err
		}
		for i := range len(b.Start) - 1 {
			clear(dense)
			index, value := b.Row(i)
			for k, at := range index {
				dense[at] = value[k]
			}
			if err := m.row(row, dense); err != nil {
				return err
			}
			row++
		}
	}
	return nil
}

// writeTriplets adds to the entries what it takes to read them back with no option.
func writeTriplets[T sparse.Float](ctx context.Context, m *matrixFile[T], inputs sparse.Inputs[T]) error {
	if m.cols <= 3 && m.rows > 0 { // which could be a table
		fmt.Fprintf(m.body, "row%[1]ccolumn%[1]cvalue\n", m.encoder.Separator)
	}
	if err := writeColumns(ctx, m, inputs); err != nil || m.rows == 0 {
		return err
	}
	last, err := inputs.Slice(m.rows-1, m.rows)
	if err != nil {
		return err
	}
	if _, values := last.Row(0); !slices.ContainsFunc(values, func(x T) bool { return x != 0 }) {
		_, err = m.body.Write(m.encoder.Append(nil, m.rows, m.cols, 0))
	}
	return err
}

func writeColumns[T sparse.Float](ctx context.Context, m *matrixFile[T], inputs sparse.Inputs[T]) error {
	columns := matrix.Spill[T]{Collector: matrix.Collector[T]{ByColumn: true}, Scratch: &matrix.Scratch{Folder: m.file.Folder()}}
	defer columns.Scratch.Close()
	defer columns.Discard()
	row, sizes := int32(0), make([]int, m.cols)
	for b, err := range batches(ctx, inputs) {
		if err != nil {
			return err
		}
		chunk := &matrix.Chunk[T]{Row: make([]int32, 0, len(b.Index)), Col: b.Index, Value: b.Value}
		for i := range len(b.Start) - 1 {
			index, _ := b.Row(i)
			for _, at := range index {
				chunk.Row = append(chunk.Row, row)
				sizes[at]++
			}
			row++
		}
		if err := columns.Add(ctx, chunk); err != nil {
			return err
		}
	}
	slice, err := columns.Finish(ctx, m.cols)
	if err != nil {
		return err
	}

	for first, end := 0, 0; first < m.cols; first = end {
		for entries := 0; end < m.cols && entries < batchEntries; end++ {
			entries += sizes[end]
		}
		band, err := slice(first, end)
		if err := cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
		for j := range end - first {
			index, value := band.Row(j)
			for k, at := range index {
				if err := m.entry(int(at), first+j, value[k]); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// batches yields all of the rows, checked, in batches whose arrays hold only
// their own entries. Each batch is sized by the density of the one before.
func batches[T sparse.Float](ctx context.Context, inputs sparse.Inputs[T]) iter.Seq2[*sparse.Batch[T], error] {
	return func(yield func(*sparse.Batch[T], error) bool) {
		rows, width := inputs.Dims()
		if width < 1 || width > sparse.MaxWidth || rows > matrix.MaxSide {
			yield(nil, fmt.Errorf("inputs of %d × %d are outside the limits", rows, width))
			return
		}
		least := max(1, batchEntries/width)
		for first, size := 0, least; first < rows; {
			end := min(first+size, rows)
			b, err := inputs.Slice(first, end)
			if err = cmp.Or(err, context.Cause(ctx)); err == nil {
				if err = b.Validate(); err != nil {
					err = fmt.Errorf("inputs from row %d: %w", first, err)
				}
			}
			if err != nil {
				yield(nil, err)
				return
			}
			lo, hi := b.Start[0], b.Start[end-first]
			if !yield(&sparse.Batch[T]{Width: width, Start: matrix.FromZero(b.Start), Index: b.Index[lo:hi], Value: b.Value[lo:hi]}, nil) {
				return
			}
			first, size = end, max(least, min(2*size, batchEntries, size*batchEntries/int(hi-lo+1)))
		}
	}
}

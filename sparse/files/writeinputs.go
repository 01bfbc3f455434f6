package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/millrace-hpc/millrace/internal/argument"
	"github.com/millrace-hpc/millrace/internal/fileio/atomicfile"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/packed"
	"github.com/millrace-hpc/millrace/internal/fileio/text"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/sparse"
)

// batchEntries is about how many entries are taken from inputs at a time.
const batchEntries = 1 << 19

// WriteInputs writes inputs in bounded memory, in the format of the path's
// extension: packed for .safetensors, and otherwise as [CreateOutput] does.
// Triplets are sorted by column and then row, as the challenge's are, by way
// of a scratch file beside the output. If the last row is all zero, they end
// with a zero in it. [*Inputs] are written over their own file only if path is
// the one by which they were opened.
func WriteInputs[T sparse.Float](ctx context.Context, path string, inputs sparse.Inputs[T]) error {
	if argument.IsNil(inputs) {
		return fmt.Errorf("cannot write %s: the inputs are nil", quote.Name(path))
	}
	if _, width := inputs.Dims(); width < 1 {
		return fmt.Errorf("cannot write %s: the inputs have no columns", quote.Name(path))
	}
	if source, ok := inputs.(fromFiles); ok {
		if err := refuseOverwrite(source.origin(), path); err != nil {
			return err
		}
	}
	return writeInputs(ctx, path, func(string) (sparse.Inputs[T], error) { return inputs, nil })
}

// ConvertInputs writes the inputs at src to dst, as [OpenInputs] and
// [WriteInputs] would, but through a scratch file beside dst, so that they need
// not fit in memory. If dst and src are different paths, they must be different files.
func ConvertInputs(ctx context.Context, dst, src string, options Options) error {
	return ConvertShards(ctx, dst, []string{src}, options)
}

// ConvertShards is [ConvertInputs] for the inputs that [OpenShards] would open.
func ConvertShards(ctx context.Context, dst string, src []string, options Options) error {
	if err := refuseOverwrite(useOfInputs(src), dst); err != nil {
		return err
	}
	var opened *Inputs[float64]
	defer func() {
		if opened != nil {
			opened.Close()
		}
	}()
	return writeInputs(ctx, dst, func(folder string) (sparse.Inputs[float64], error) {
		inputs, err := openInputs[float64](ctx, src, 0, &options, folder)
		if err != nil {
			return nil, err
		}
		opened = inputs
		// No network is at hand to tell these from a table, as a wider one would.
		if at := slices.IndexFunc(inputs.shards, func(s *shard[float64]) bool { return s.mayBeTable }); at >= 0 && inputs.width <= 3 {
			return nil, inFile(inputs.shards[at].path, text.ErrTableOrTriplets)
		}
		if slices.ContainsFunc(inputs.shards, func(s *shard[float64]) bool { return !s.labels.None() }) {
			options.warn(fmt.Errorf("%s has no place for the inputs' labels; keep them in a file of their own", quote.Name(dst)))
		}
		return inputs, nil
	})
}

// writeInputs opens the inputs only once it knows that it can write them. It
// tells open where scratch files belong.
func writeInputs[T sparse.Float](ctx context.Context, path string, open func(folder string) (sparse.Inputs[T], error)) error {
	if err := argument.Require("context", ctx); err != nil {
		return err
	}
	if isPacked(path) {
		return writePacked(path, func(file *atomicfile.File) error {
			inputs, err := open(file.Folder())
			if err != nil {
				return err
			}
			_, width := inputs.Dims()
			read, ok := inputs.(*Inputs[T])
			exact := ok && slices.ContainsFunc(read.shards, func(s *shard[T]) bool { return s.exact })
			return packed.WriteInputs(file, width, exact, batches(ctx, inputs))
		})
	}

	m, err := createMatrix[T](path)
	if errors.Is(err, ErrExtension) {
		return fmt.Errorf("%w, or %s", err, packedExtension)
	} else if err != nil {
		return err
	}
	defer m.discard()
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
	return m.commit()
}

func writeRows[T sparse.Float](ctx context.Context, m *matrixSink[T], inputs sparse.Inputs[T]) error {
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
func writeTriplets[T sparse.Float](ctx context.Context, m *matrixSink[T], inputs sparse.Inputs[T]) error {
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

func writeColumns[T sparse.Float](ctx context.Context, m *matrixSink[T], inputs sparse.Inputs[T]) error {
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

package files

import (
	"github.com/millrace-hpc/millrace/internal/argument"
	"github.com/millrace-hpc/millrace/internal/fileio/outfile"
	"github.com/millrace-hpc/millrace/sparse"
)

// ErrExtension reports a path to write whose extension names no suitable format.
var ErrExtension = outfile.ErrExtension

// A Writer streams results into a file, which is untouched until Commit. Its
// bytes do not depend on how the rows are divided among calls of Write. A path
// that ends in .gz or .zst is compressed, and one that names a stream, such as
// "-" for the standard output, is written as the results come.
//
// Create it before the work starts, to learn early whether it can be written,
// and defer Discard. Creating it fails if it would land on a file of an open
// [Network], [Inputs] or Writer, or become a layer of an open network's folder.
type Writer[T sparse.Float] struct{ file *outfile.Writer[T] }

func newWriter[T sparse.Float](file *outfile.Writer[T], err error) (*Writer[T], error) {
	if err != nil {
		return nil, err
	}
	return &Writer[T]{file}, nil
}

// CreateCategories starts a file of the 1-based rows that end non-zero, one a line.
func CreateCategories[T sparse.Float](path string) (*Writer[T], error) {
	return newWriter(outfile.CreateCategories[T](path))
}

// CreateOutput starts a file of the last layer's activations, in the format of
// its extension: .npy, .mtx, or 1-based triplets for .tsv, .csv, .txt or none.
// Text has digits enough to read back exactly.
func CreateOutput[T sparse.Float](path string, rows, width int) (*Writer[T], error) {
	return newWriter(outfile.CreateOutput[T](path, rows, width))
}

// CreatePredictions starts a file with a line for each of the top classes of
// each row: the row (1-based), the class (0-based) and its score. The best
// comes first, and of equal scores the lower class, as argmax has it.
func CreatePredictions[T sparse.Float](path string, top int) (*Writer[T], error) {
	return newWriter(outfile.CreatePredictions[T](path, top))
}

// CreateNamedPredictions is [CreatePredictions] for a table with a header. In place of a row's
// number it has the row's cells in the columns of [Options.Keep], so the inputs must stay open
// until the last Write. In place of a class's number it has its name, unless classes is
// nil; see [Network.Classes]. A cell that a spreadsheet would take for a formula gets an apostrophe before it.
func CreateNamedPredictions[T sparse.Float](path string, top int, inputs *Inputs[T], classes []string) (*Writer[T], error) {
	if err := argument.Require("inputs", inputs); err != nil {
		return nil, err
	}
	return newWriter(outfile.CreateNamedPredictions[T](path, top, inputs.read.Kept(), classes))
}

// Write adds the rows that follow those written so far.
func (w *Writer[T]) Write(out *sparse.Output[T]) error { return w.file.Write(out) }

// Commit puts the file in place, unless a Write has failed.
func (w *Writer[T]) Commit() error { return w.file.Commit() }

// Discard drops what has been written. After Commit it does nothing.
func (w *Writer[T]) Discard() { w.file.Discard() }

package files

import (
	"context"
	"iter"
	"slices"

	"github.com/millrace-hpc/millrace/internal/fileio/dataset"
	"github.com/millrace-hpc/millrace/internal/fileio/overwrite"
	"github.com/millrace-hpc/millrace/internal/source"
	"github.com/millrace-hpc/millrace/sparse"
)

// Inputs are [sparse.Inputs] from files, all of which have been checked.
type Inputs[T sparse.Float] struct {
	read    *dataset.Inputs[T]
	encoded bool // some values may be categories, or NaN
}

// OpenInputs opens a matrix with one input a row, packed inputs, or a folder of
// such files with numbered names. The path "-" is the standard input.
//
// width is that of the network, or 0 to take the file's own. Inputs that state
// another width are refused, but see [Options.Pad]. So is whatever could be read
// in more than one way, with [ErrAmbiguous].
//
// Large packed inputs are read a slice at a time. Others are parsed once. Past about seven
// million entries, they are kept in a scratch file.
func OpenInputs[T sparse.Float](path string, width int, options Options) (*Inputs[T], error) {
	return OpenShards[T]([]string{path}, width, options)
}

// OpenShards opens several paths as [OpenInputs] does one, with the rows of each
// following those of the last.
func OpenShards[T sparse.Float](paths []string, width int, options Options) (*Inputs[T], error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	read, err := dataset.Open[T](context.Background(), paths, width, options.forMatrix(), "")
	if err != nil {
		return nil, err
	}
	return &Inputs[T]{read, options.encodes()}, nil
}

func (in *Inputs[T]) origin() *overwrite.Use { return in.read.Use }

// Source tells a pipeline that the rows need no further check. A program has no need to call it.
func (in *Inputs[T]) Source() source.Inputs[T] {
	return source.View(in, func() sparse.Inputs[T] { return in.read })
}

// Dims returns the number of rows and their width.
func (in *Inputs[T]) Dims() (rows, width int) { return in.read.Dims() }

// Slice returns rows first up to end, as they were when the file was opened.
// If packed inputs have changed or shrunk since, that is an error. The rows of
// large inputs are copied, so take a part at a time.
func (in *Inputs[T]) Slice(first, end int) (*sparse.Batch[T], error) {
	return in.read.Slice(first, end)
}

// Labels returns the true classes that came with the inputs, in the form of
// [ReadLabels], or nil. They are a table's label column, or svmlight's targets.
// A row of svmlight that has several has commas between them.
func (in *Inputs[T]) Labels() []string { return slices.Collect(in.read.Labels()) }

// Kept yields each row's cells in the columns of [Options.Keep], until Close. It stops after an error.
func (in *Inputs[T]) Kept() iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		kept := in.read.Kept()
		next := kept.Rows()
		rows, _ := in.Dims()
		for range rows {
			cells := make([]string, len(kept.Names))
			if err := next(cells); !yield(cells, err) || err != nil {
				return
			}
		}
	}
}

// Close releases the files. It returns an error if packed inputs have changed
// since they were opened, even in rows that had already been read.
func (in *Inputs[T]) Close() error { return in.read.Close() }

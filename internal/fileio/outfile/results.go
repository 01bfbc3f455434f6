package outfile

import (
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/millrace-hpc/millrace/internal/fileio/compressed"
	"github.com/millrace-hpc/millrace/internal/fileio/overwrite"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/sparse"
)

// A Writer streams results into a file. It is behind files.Writer, which says what it promises.
type Writer[T sparse.Float] struct {
	path string
	file interface {
		Commit() error
		Discard()
	}
	write   func(*sparse.Output[T]) error
	rows    int // that the file must cover, or -1 for any number
	next    int // the row that comes next
	err     error
	unclaim func()
}

// claim returns w if its path is free, and otherwise discards it.
func (w *Writer[T]) claim(role string) (_ *Writer[T], err error) {
	if w.unclaim, err = overwrite.ClaimWritten(w, role, w.path); err != nil {
		w.file.Discard()
		return nil, err
	}
	return w, nil
}

// CreateCategories starts a file of the 1-based rows that end non-zero, one a line.
func CreateCategories[T sparse.Float](path string) (*Writer[T], error) {
	s, err := createTable(path)
	if err != nil {
		return nil, err
	}
	w := &Writer[T]{path: path, file: s, rows: -1, write: func(out *sparse.Output[T]) (err error) {
		for _, row := range out.Live {
			_, err = s.Write(append(strconv.AppendInt(s.AvailableBuffer(), int64(row+1), 10), '\n'))
		}
		return err
	}}
	return w.claim("the categories")
}

// createTable starts a text file, unless its extension promises something else.
func createTable(path string) (*File, error) {
	if slices.Contains([]string{".mtx", ".npy", ".npz", ".parquet", ".safetensors"}, compressed.Ext(path)) {
		return nil, fmt.Errorf("cannot write %s: %w; use .tsv or .csv", quote.Name(path), ErrExtension)
	}
	return Create(path)
}

// CreateOutput starts a file of the last layer's activations, in the format of its extension.
func CreateOutput[T sparse.Float](path string, rows, width int) (*Writer[T], error) {
	if rows < 0 || width < 1 || width > sparse.MaxWidth {
		return nil, fmt.Errorf("cannot write %s: %d × %d is no shape", quote.Name(path), rows, width)
	}
	m, err := createMatrix[T](path)
	if err != nil {
		return nil, err
	}
	m.begin(rows, width)
	zeros := make([]T, width)
	w := &Writer[T]{path: path, file: m, rows: rows, write: func(out *sparse.Output[T]) error {
		if err := requireValues(path, out); err != nil {
			return err
		}
		if out.Rows > 0 && out.Width != width {
			return fmt.Errorf("cannot write %s: rows are %d wide, not %d", quote.Name(path), out.Width, width)
		}
		for i := range out.Rows {
			values := out.Row(i)
			if values == nil && m.dense {
				values = zeros
			}
			if err := m.row(out.First+i, values); err != nil {
				return err
			}
		}
		return nil
	}}
	return w.claim("the output")
}

// Write adds the rows that follow those written so far.
func (w *Writer[T]) Write(out *sparse.Output[T]) error {
	switch {
	case w.err != nil:
	case out == nil:
		w.err = fmt.Errorf("cannot write %s: the output is nil", quote.Name(w.path))
	case out.First != w.next:
		w.err = fmt.Errorf("cannot write %s: got row %d, where row %d comes next", quote.Name(w.path), out.First, w.next)
	default:
		w.err, w.next = w.write(out), w.next+out.Rows
	}
	return w.err
}

func requireValues[T sparse.Float](path string, out *sparse.Output[T]) error {
	if len(out.Values) != len(out.Live)*out.Width {
		return fmt.Errorf("cannot write %s: the output does not hold the activations of its live rows", quote.Name(path))
	}
	return nil
}

// Commit puts the file in place, unless a Write has failed.
func (w *Writer[T]) Commit() error {
	defer w.Discard()
	if w.err != nil {
		return w.err
	}
	if w.rows >= 0 && w.next != w.rows {
		return fmt.Errorf("cannot write %s: got %d of its %d rows", quote.Name(w.path), w.next, w.rows)
	}
	return w.file.Commit()
}

// Discard drops what has been written. After Commit it does nothing.
func (w *Writer[T]) Discard() {
	w.file.Discard()
	w.unclaim()
	w.err = fmt.Errorf("cannot write %s: %w", quote.Name(w.path), os.ErrClosed)
}

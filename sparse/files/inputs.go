package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/millrace-hpc/millrace/internal/overwrite"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files/internal/matrix"
	"github.com/millrace-hpc/millrace/sparse/files/internal/packed"
)

const (
	// maxEmptyRows is how many more rows than entries a file may claim. An
	// empty row costs a sparse file nothing, and costs its reader memory.
	maxEmptyRows = 1 << 24
	// runLength is how many entries are sorted in memory on the way to a scratch file.
	runLength = 1 << 22
)

// Inputs are [sparse.Inputs] from a file, all of which has been checked.
type Inputs[T sparse.Float] struct {
	path        string
	rows, width int
	slice       func(first, end int) (*sparse.Batch[T], error)
	release     func() error
	use         *overwrite.Use
	unclaim     func()
	closed      atomic.Bool
}

// OpenInputs opens a matrix with one input a row, or packed inputs. width is
// that of the network, or 0 to take the file's own. Wider inputs are refused,
// and narrower ones are padded with zeros.
//
// Large packed inputs are mapped into memory, and any others are read into it.
func OpenInputs[T sparse.Float](path string, width int, options Options) (*Inputs[T], error) {
	return openInputs[T](context.Background(), path, width, &options, nil)
}

// openInputs keeps what it reads in the scratch file, if there is one.
func openInputs[T sparse.Float](ctx context.Context, path string, width int, o *Options, scratch *os.File) (*Inputs[T], error) {
	if err := o.Validate(); err != nil {
		return nil, err
	}
	if width < 0 || width > sparse.MaxWidth {
		return nil, fmt.Errorf("a width of %d is outside 0..%d", width, sparse.MaxWidth)
	}
	r := inputReader[T]{Inputs: &Inputs[T]{path: path, release: func() error { return nil }}, options: o}
	r.widest = matrix.Bound{Size: sparse.MaxWidth, Reason: fmt.Sprint("the limit is ", sparse.MaxWidth)}
	if r.width = cmp.Or(width, o.Neurons); width > 0 {
		r.widest = matrix.Bound{Size: width, Reason: fmt.Sprint("the network takes ", width)}
	} else if o.Neurons > 0 {
		r.widest = matrix.Bound{Size: o.Neurons, Reason: fmt.Sprint("--neurons is ", o.Neurons)}
	}

	s, err := openSource(path)
	if err != nil {
		return nil, inFile(path, err)
	}
	defer s.close()
	if s.format == safetensorsFormat {
		err = r.mapPacked(s)
	} else {
		err = s.stored.Verdict(r.readMatrix(ctx, s, scratch))
	}
	if err != nil {
		_ = r.release() // it could only repeat that the file changed
		return nil, inFile(path, err)
	}
	r.use = useOf("the input", path)
	r.unclaim = claimRead(r.Inputs, r.use)
	return r.Inputs, nil
}

// An inputReader fills in Inputs.
type inputReader[T sparse.Float] struct {
	*Inputs[T]
	options *Options
	widest  matrix.Bound
	stated  bool // the file states its shape
}

func (r *inputReader[T]) warn(warning error) { r.options.warn(inFile(r.path, warning)) }

// state takes the shape that the file states.
func (r *inputReader[T]) state(rows, width int) error {
	switch {
	case width > r.widest.Size:
		return fmt.Errorf("the inputs are %d wide, but %s", width, r.widest.Reason)
	case width == 0:
		return errors.New("the inputs have no columns")
	case r.options.Rows > 0 && rows != r.options.Rows:
		return fmt.Errorf("the file says that it has %d rows, but --rows is %d", rows, r.options.Rows)
	case width < r.width:
		r.warn(fmt.Errorf("the inputs are %d wide and %s, so the rest are taken to be zero", width, r.widest.Reason))
	}
	r.rows, r.width, r.stated = rows, cmp.Or(r.width, width), true
	return nil
}

func (r *inputReader[T]) mapPacked(s *source) error {
	m, err := s.mapTensors()
	if err != nil {
		return err
	}
	r.release = m.unmap
	switch {
	case !packed.Is(m.File):
		return errors.New("the only inputs in safetensors are those that millrace convert packs; save a tensor with numpy.save")
	case r.options.Transpose:
		return errTransposePacked
	}
	var rows sparse.Inputs[T]
	if err := m.read(func() error { rows, err = packed.OpenInputs[T](m.File); return err }); err != nil {
		return err
	}
	r.slice = func(first, end int) (b *sparse.Batch[T], err error) {
		err = m.read(func() error { b, err = rows.Slice(first, end); return err })
		return b, err
	}
	return r.state(rows.Dims())
}

func (r *inputReader[T]) readMatrix(ctx context.Context, s *source, scratch *os.File) error {
	o := r.options
	entries := &matrix.Collector[T]{ByColumn: o.Transpose, Base: o.base()}
	spill := &matrix.Spill[T]{Collector: entries, File: scratch, RunLength: runLength}
	req := &matrix.Request[T]{Base: o.base(), Add: entries.Add, Warn: r.warn, Shape: func(rows, cols int) error {
		entries.Base = 1
		return r.state(oriented(o, rows, cols))
	}}
	if scratch != nil {
		req.Add = spill.Add
	}
	longest := matrix.Bound{Size: matrix.MaxSide, Reason: "the limit"}
	if o.Rows > 0 {
		longest = matrix.Bound{Size: o.Rows, Reason: fmt.Sprint("--rows is ", o.Rows)}
	}
	req.Rows, req.Cols = oriented(o, longest, r.widest)
	if err := readMatrix(ctx, s, req); err != nil {
		return err
	}

	if !r.stated {
		r.rows = cmp.Or(o.Rows, entries.Lists)
		if entries.Entries == 0 {
			r.warn(errors.New("the file holds no entries"))
		} else if r.width == 0 {
			r.warn(fmt.Errorf("the inputs are taken to be %d wide, from their greatest index; --neurons can say otherwise", entries.Width))
		}
		r.width = cmp.Or(r.width, entries.Width, 1)
	}
	if dense := s.format == npyFormat; !dense && o.Rows == 0 && r.rows > entries.Entries+maxEmptyRows {
		return fmt.Errorf("%d rows with only %d entries is over the limit of %d empty rows; if that is right, give --rows %[1]d",
			r.rows, entries.Entries, maxEmptyRows)
	}
	if scratch != nil {
		r.slice = spill.Merge
		return spill.Flush()
	}
	all, err := entries.Compress(0, r.rows)
	r.slice = all.Slice
	return err
}

func (in *Inputs[T]) origin() *overwrite.Use { return in.use }

// Dims returns the number of rows and their width.
func (in *Inputs[T]) Dims() (rows, width int) {
	if in == nil {
		return 0, 0
	}
	return in.rows, in.width
}

// Slice returns rows first up to end, as they were when the file was opened.
// If packed inputs have changed or shrunk since, that is an error. Those of more
// than 128 MiB, or of the other precision, are copied, so take a part at a time.
func (in *Inputs[T]) Slice(first, end int) (*sparse.Batch[T], error) {
	if !in.opened() {
		return nil, errNoInputs
	}
	if in.closed.Load() {
		return nil, inFile(in.path, os.ErrClosed)
	}
	b, err := in.slice(first, end)
	if err != nil {
		return nil, inFile(in.path, err)
	}
	b.Width = in.width
	return b, nil
}

// Close releases the file. It returns an error if packed inputs have changed
// since they were opened, even in rows that had already been read.
func (in *Inputs[T]) Close() error {
	if !in.opened() {
		return nil
	}
	in.closed.Store(true)
	in.unclaim()
	return inFile(in.path, in.release())
}

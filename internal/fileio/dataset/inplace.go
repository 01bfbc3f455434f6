package dataset

import (
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/internal/fileio/blocks"
	"github.com/millrace-hpc/millrace/internal/fileio/infile"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/numpy"
	"github.com/millrace-hpc/millrace/internal/fileio/packed"
	"github.com/millrace-hpc/millrace/sparse"
)

// inPlaceRows are in a format from which any range of rows can be read without the rest.
type inPlaceRows[T sparse.Float] interface {
	// Regions must be given their sums before the other methods are called.
	Regions() []*blocks.Region
	Verify() error
	Slice(first, end int) (*sparse.Batch[T], error)
}

var errNotInPlace = errors.New("it is not an uncompressed .npy or packed file")

// openHeader fills in a shard that can be read in place, and checks none of its rows. It leaves a pipe unopened.
func (r *shardReader[T]) openHeader() error {
	if r.options.Transpose || r.options.LabelColumn != "" || r.options.NeedsTable() != nil || infile.IsStream(r.path) {
		return errNotInPlace
	}
	s, err := infile.Open(r.path)
	if err != nil {
		return err
	}
	defer s.Close()
	switch {
	case s.Compressed || s.Regular() == nil:
	case s.Format == infile.Safetensors:
		return r.openPacked(s, false)
	case s.Format == infile.NPY:
		return r.openArray(s)
	}
	return errNotInPlace
}

func (r *shardReader[T]) openArray(s *infile.Source) (err error) {
	if r.file, err = s.Regular().Dup(); err != nil {
		return err
	}
	req := &matrix.Request[T]{Hints: r.hints}
	req.Shape = func(rows, cols int) error { return r.stateExactly(rows, cols, req.Flattened) }
	r.dense, r.slice = true, r.sliceInPlace
	r.inPlace, err = numpy.OpenInPlace(r.file, r.file.Size(), req)
	return err
}

// openPacked maps the file only to parse its header, and to check the rows if asked to. They are
// then read with system calls, which suit a parallel file system better than page faults do.
func (r *shardReader[T]) openPacked(s *infile.Source, check bool) error {
	m, err := s.MapTensors()
	if err != nil {
		return err
	}
	defer func() { _ = m.Unmap() }() // r.file shows any change
	switch {
	case !packed.Is(m.File):
		return errors.New("the only inputs in safetensors are those that millrace convert packs; save a tensor with numpy.save")
	case r.options.Transpose:
		return packed.ErrLayout
	}
	if r.file, err = m.Stored.Dup(); err != nil {
		return err
	}
	var in *packed.Inputs[T]
	if err := m.Read(func() error { in, err = packed.OpenInputs[T](m.File, r.file, r.file.Size(), check); return err }); err != nil {
		return err
	}
	rows, width := in.Dims()
	r.inPlace, r.slice, r.exact = in, r.sliceInPlace, in.Exact()
	r.held = in.Held() && r.options.InputScale == 0
	if r.exact {
		return r.stateExactly(rows, width, false)
	}
	// Inputs that were made from triplets are only as wide as their greatest index.
	if width < r.width && !r.asStated && !r.options.Pad {
		r.warn(fmt.Errorf("the inputs are %d wide and %s, so the rest are zero, as in the triplets that such a file is made from", width, r.widest.Reason))
	}
	return r.state(rows, width)
}

func (r *shardReader[T]) sliceInPlace(first, end int) (*sparse.Batch[T], error) {
	b, err := r.inPlace.Slice(first, end)
	if err = r.file.Verdict(err); err != nil || r.options.InputScale == 0 {
		return b, err
	}
	if !r.dense {
		b.Value = slices.Clone(b.Value) // packed values may be shared with other calls
	}
	return b, scale(b.Value, r.options.InputScale)
}

package files

import (
	"errors"
	"os"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files/internal/blocks"
	"github.com/millrace-hpc/millrace/sparse/files/internal/matrix"
	"github.com/millrace-hpc/millrace/sparse/files/internal/numpy"
	"github.com/millrace-hpc/millrace/sparse/files/internal/packed"
	"github.com/millrace-hpc/millrace/sparse/files/internal/safetensors"
	"github.com/millrace-hpc/millrace/sparse/files/internal/stamp"
)

// inPlaceRows are in a format from which any range of rows can be read without the rest.
type inPlaceRows[T sparse.Float] interface {
	// Regions must be given their sums before the other methods are called.
	Regions() []*blocks.Region
	Verify() error
	Slice(first, end int) (*sparse.Batch[T], error)
}

// An inPlaceShard is a shard of which only the header has been read.
type inPlaceShard[T sparse.Float] struct {
	*shard[T]
	format inPlaceRows[T]
	file   *stamp.File
}

var errNotInPlace = errors.New("it is not an uncompressed .npy or packed file")

// openInPlace fills in the shard from the file's header. It leaves a pipe unopened.
func (r *shardReader[T]) openInPlace() (*inPlaceShard[T], error) {
	if r.options.Transpose || r.options.LabelColumn != "" {
		return nil, errNotInPlace
	}
	if info, err := os.Stat(r.path); r.path == standardStream || err == nil && !info.Mode().IsRegular() {
		return nil, errNotInPlace
	}
	s, err := openSource(r.path)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if s.Compressed || s.regular() == nil || s.format != npyFormat && s.format != safetensorsFormat {
		return nil, errNotInPlace
	}
	in := &inPlaceShard[T]{shard: r.shard}
	if in.file, err = s.regular().Dup(); err != nil {
		return nil, err
	}
	r.release = in.releaser()
	if r.dense = s.format == npyFormat; r.dense {
		in.format, err = r.npyInPlace(in.file)
	} else {
		in.format, err = r.packedInPlace(s, in.file)
	}
	r.slice = func(first, end int) (*sparse.Batch[T], error) {
		b, err := in.format.Slice(first, end)
		if err = in.file.Verdict(err); err == nil && r.options.InputScale != 0 {
			err = scale(b.Value, r.options.InputScale)
		}
		return b, err
	}
	return in, err
}

// releaser returns a function that closes the file, and says the first time if that has changed.
func (s *inPlaceShard[T]) releaser() func() error {
	return func() error {
		changed := s.file.Verdict(nil)
		if errors.Is(s.file.Close(), os.ErrClosed) {
			return nil
		}
		return changed
	}
}

func (r *shardReader[T]) npyInPlace(file *stamp.File) (inPlaceRows[T], error) {
	req := &matrix.Request[T]{Hints: r.hints}
	req.Shape = func(rows, cols int) error {
		if err := r.refusePadding(rows, cols, req.Flattened); err != nil {
			return err
		}
		return r.state(rows, cols)
	}
	return numpy.OpenInPlace(file, file.Size(), req)
}

// packedInPlace maps the file only to parse its header. Rows are then read with system
// calls, which suit a parallel file system better than page faults do.
func (r *shardReader[T]) packedInPlace(s *source, file *stamp.File) (inPlaceRows[T], error) {
	m, err := s.mapBytes()
	if err != nil {
		return nil, err
	}
	var rows *packed.InPlace[T]
	err = m.read(func() error {
		header, err := safetensors.Parse(m.bytes)
		if err == nil {
			r.exact = packed.HasExactWidth(header)
			rows, err = packed.OpenInPlace[T](header, file, file.Size())
		}
		return err
	})
	if err = errors.Join(err, m.unmap()); err != nil {
		return nil, err
	}
	return rows, r.statePacked(rows.Dims())
}

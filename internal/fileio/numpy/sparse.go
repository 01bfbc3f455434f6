package numpy

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/flate"

	"github.com/millrace-hpc/millrace/internal/fileio/compressed"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/number"
	"github.com/millrace-hpc/millrace/sparse"
)

// ErrPickle reports a zip file that torch.save wrote.
var ErrPickle = errors.New("the file is a Python pickle")

// ReadArchive reads an .npz that holds a SciPy matrix in CSR, CSC or COO form,
// or one dense array.
func ReadArchive[T sparse.Float](ctx context.Context, r io.ReaderAt, size int64, req *matrix.Request[T]) error {
	zipped, err := zip.NewReader(r, size)
	if err != nil {
		return fmt.Errorf("the .npz is damaged or cut short: %w", err)
	}
	zipped.RegisterDecompressor(zip.Deflate, flate.NewReader)
	z := &archive{members: map[string]*zip.File{}}
	for _, member := range zipped.File {
		if path.Base(member.Name) == "data.pkl" {
			return ErrPickle
		}
		if !compressed.Plausible(member.UncompressedSize64, uint64(size)) {
			return fmt.Errorf("%.40q %w", member.Name, compressed.ErrTooLarge)
		}
		z.members[strings.TrimSuffix(member.Name, ".npy")] = member
	}

	switch {
	case z.members["format"] != nil:
		return readSparse(ctx, z, req)
	case len(zipped.File) == 1:
		if only := z.open(strings.TrimSuffix(zipped.File[0].Name, ".npy")); only != nil {
			return ReadDense(ctx, only, req)
		}
		return z.err
	}
	return fmt.Errorf("the zip file holds %d files, and is neither one array nor a matrix from scipy.sparse.save_npz", len(zipped.File))
}

func readSparse[T sparse.Float](ctx context.Context, z *archive, req *matrix.Request[T]) error {
	format, shape := z.format(), z.shape()
	if z.err != nil {
		return z.err
	}
	if len(shape) < 1 || len(shape) > 2 {
		return fmt.Errorf("the array has shape %v, and must be a matrix; in Python, save a.reshape(len(a), -1)", shape)
	}
	rows, cols := shape[0], shape[len(shape)-1]
	if len(shape) == 1 {
		rows = 1
	}
	if err := req.State(rows, cols); err != nil {
		return err
	}

	// The members are read side by side, so that none is held in memory.
	data := z.numbers("data")
	if z.err != nil {
		return z.err
	}
	var nextRow, nextCol func() int32
	switch {
	case format == "csr":
		nextRow, nextCol = z.owners(rows, data.length), z.indices("indices", cols, data.length)
	case format == "csc":
		nextRow, nextCol = z.indices("indices", rows, data.length), z.owners(cols, data.length)
	case format == "coo" && z.members["coords"] != nil:
		nextRow, nextCol = z.coordinates(shape, data.length)
	case format == "coo":
		nextRow, nextCol = z.indices("row", rows, data.length), z.indices("col", cols, data.length)
	default:
		return fmt.Errorf("cannot read SciPy's format %q, only csr, csc and coo; in Python, save m.tocsr()", format)
	}

	for z.err == nil && ctx.Err() == nil {
		values := data.block()
		if len(values) == 0 {
			z.finish()
			break
		}
		c := newChunk[T](values)
		c.Additive = true
		for _, x := range values {
			switch row, col := nextRow(), nextCol(); {
			case z.err != nil:
				return z.err
			case !matrix.Finite(T(x)):
				return notFinite(row, col, x)
			case x != 0:
				c.Append(row, col, T(x))
			}
		}
		if err := req.Add(c); err != nil {
			return err
		}
	}
	return cmp.Or(z.err, context.Cause(ctx))
}

// An archive reads the members of an .npz. It keeps its first error, after
// which its streams give zeros.
type archive struct {
	members map[string]*zip.File
	checks  []func() // run once every entry has been read
	err     error
}

func (z *archive) fail(member string, err error) {
	if z.err == nil && err != nil {
		z.err = fmt.Errorf("array %.40q: %w", member, err)
	}
}

func (z *archive) finish() {
	for _, check := range slices.Backward(z.checks) {
		check()
	}
}

// open returns nil after an error. A member holds nothing but memory, and need not be closed.
func (z *archive) open(name string) io.Reader {
	if z.members[name] == nil {
		z.fail(name, errors.New("it is missing"))
	}
	if z.err != nil {
		return nil
	}
	r, err := z.members[name].Open()
	z.fail(name, err)
	return r
}

// array returns an empty array after an error.
func (z *archive) array(name string, open func(io.Reader) (*array, error)) *array {
	if r := z.open(name); r != nil {
		a, err := open(r)
		if z.fail(name, err); err == nil {
			return a
		}
	}
	return new(array)
}

// format returns the text of a 0-dimensional array of bytes or UTF-32.
func (z *archive) format() string {
	a := z.array("format", openArray)
	if z.err != nil {
		return ""
	}
	text, err := io.ReadAll(io.LimitReader(a.r, 64))
	z.fail("format", err)
	return strings.ReplaceAll(string(text), "\x00", "")
}

func (z *archive) shape() (shape []int) {
	const most = 3 // one more than a matrix has
	s := z.integers("shape")
	for range min(s.length, most) {
		shape = append(shape, int(s.next(matrix.MaxSide)))
	}
	return shape
}

// A stream is a member that is read in order.
type stream struct {
	*array
	z       *archive
	name    string
	pending []float64
}

func (z *archive) numbers(name string) *stream {
	s := &stream{array: z.array(name, openNumbers), z: z, name: name}
	z.checks = append(z.checks, func() {
		for len(s.block()) > 0 { //nolint:revive // reading to the end verifies the checksum
		}
	})
	return s
}

func (z *archive) integers(name string) *stream {
	s := z.numbers(name)
	if kind := s.element.Kind; kind != number.Int && kind != number.Uint {
		z.fail(name, fmt.Errorf("its type is %.40q, and must be an integer", s.descr))
	}
	return s
}

func (s *stream) block() []float64 {
	if s.z.err != nil {
		return nil
	}
	values, err := s.array.next()
	s.z.fail(s.name, err)
	return values
}

// next returns the next element, which must exist and be within 0..most.
func (s *stream) next(most int) int64 {
	if len(s.pending) == 0 {
		if s.pending = s.block(); len(s.pending) == 0 {
			return 0
		}
	}
	x := s.pending[0]
	s.pending = s.pending[1:]
	if x < 0 || x > float64(most) {
		s.z.fail(s.name, fmt.Errorf("%.0f is outside 0..%d", x, most))
		return 0
	}
	return int64(x)
}

func (s *stream) expect(length int) *stream {
	if s.length != length {
		s.z.fail(s.name, fmt.Errorf("it has %d elements, where the other arrays call for %d", s.length, length))
	}
	return s
}

func (s *stream) below(size int) func() int32 {
	return func() int32 { return int32(s.next(size - 1)) }
}

func (z *archive) indices(name string, size, entries int) func() int32 {
	return z.integers(name).expect(entries).below(size)
}

// coordinates reads an array of [dimension, entry], once for each dimension.
func (z *archive) coordinates(shape []int, entries int) (nextRow, nextCol func() int32) {
	open := func() *stream { return z.integers("coords").expect(len(shape) * entries) }
	first := open()
	nextRow = first.below(shape[0])
	switch {
	case len(shape) == 1:
		return func() int32 { return 0 }, nextRow
	case first.fortran:
		return nextRow, first.below(shape[1])
	}
	second := open()
	for k := 0; k < entries && z.err == nil; k++ {
		second.next(shape[0] - 1)
	}
	return nextRow, second.below(shape[1])
}

// owners expands indptr, giving the list to which each entry belongs.
func (z *archive) owners(lists, entries int) func() int32 {
	s := z.integers("indptr").expect(lists + 1)
	list, entry, end := -1, int64(0), s.next(0)
	advance := func() {
		list++
		previous := end
		if end = s.next(entries); end < previous || list >= lists {
			z.fail(s.name, fmt.Errorf("the offsets do not rise to the %d entries", entries))
		}
	}
	z.checks = append(z.checks, func() {
		for list < lists-1 && z.err == nil {
			advance()
		}
	})
	return func() int32 {
		for entry >= end && z.err == nil {
			advance()
		}
		entry++
		return int32(list)
	}
}

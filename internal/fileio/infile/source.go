// Package infile opens a file for reading: it decompresses it, tells its format from its
// contents, and then parses it as a matrix or maps it into memory.
package infile

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/millrace-hpc/millrace/internal/fileio/atomicfile"
	"github.com/millrace-hpc/millrace/internal/fileio/compressed"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/npy"
	"github.com/millrace-hpc/millrace/internal/fileio/numpy"
	"github.com/millrace-hpc/millrace/internal/fileio/packed"
	"github.com/millrace-hpc/millrace/internal/fileio/parquet"
	"github.com/millrace-hpc/millrace/internal/fileio/safetensors"
	"github.com/millrace-hpc/millrace/internal/fileio/stamp"
	"github.com/millrace-hpc/millrace/internal/fileio/text"
	"github.com/millrace-hpc/millrace/sparse"
)

// A Format is what a file holds, by its contents.
type Format int

// The formats.
const (
	Text Format = iota
	// Market is text that must be Matrix Market, lest its line of sizes
	// pass for an entry.
	Market
	NPY
	Zip
	Tar
	IDX
	ONNX
	Safetensors
	Parquet
)

// A Stored is a file or an archive member, as it is stored.
type Stored interface {
	io.ReadCloser
	// Verdict is as [stamp.File.Verdict]. Every read of the whole ends with it.
	Verdict(err error) error
}

// A Source is an open file or archive member, decompressed.
type Source struct {
	*compressed.Reader
	name    string
	Format  Format
	Stored  Stored
	scratch *os.File // a copy, if one was needed for random access
}

// Open opens the file at a path, or the standard input.
func Open(path string) (*Source, error) {
	open := stamp.Open
	if path == Standard {
		// Opening /dev/stdin would fail for a socket.
		open = func(string) (*stamp.File, error) { return (&stamp.File{File: os.Stdin}).Dup() }
	}
	file, err := open(path)
	if err != nil {
		return nil, err
	}
	return NewSource(path, file)
}

// Read returns what read makes of the file at a path, unless the file changes meanwhile. Its error names the file.
func Read[Result any](path string, read func(*Source) (Result, error)) (none Result, _ error) {
	s, err := Open(path)
	if err != nil {
		return none, Wrap(path, err)
	}
	defer s.Close()
	result, err := read(s)
	if err = s.Stored.Verdict(err); err != nil {
		return none, Wrap(path, err)
	}
	return result, nil
}

// NewSource takes ownership of a stream, and tells its format from its first bytes.
func NewSource(name string, stored Stored) (*Source, error) {
	r, err := compressed.NewReader(stored)
	if err != nil {
		defer stored.Close()
		return nil, stored.Verdict(err)
	}
	const tarMagicAt, tarBlock = 257, 512
	s := &Source{Reader: r, name: name, Stored: stored}
	start, err := r.Peek(tarBlock)
	ext := compressed.Ext(name)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	if err == nil && !safetensors.Sniff(start) {
		err = refuseForeign(start, ext)
	}
	switch {
	case err != nil:
		s.Close()
		return nil, err
	case bytes.HasPrefix(start, []byte(npy.Magic)):
		s.Format = NPY
	case safetensors.Sniff(start):
		s.Format = Safetensors
	case bytes.HasPrefix(start, []byte("PK\x03\x04")), bytes.HasPrefix(start, []byte("PK\x05\x06")):
		s.Format = Zip
	case len(start) == tarBlock && (bytes.HasPrefix(start[tarMagicAt:], []byte("ustar\x00")) || bytes.HasPrefix(start[tarMagicAt:], []byte("ustar  \x00"))):
		s.Format = Tar
	case bytes.HasPrefix(start, []byte(parquet.Magic)):
		s.Format = Parquet
	case numpy.IsIDX(start):
		s.Format = IDX
	case isONNX(start), ext == ".onnx" && len(start) > 0:
		s.Format = ONNX
	case ext == ".mtx":
		s.Format = Market
	case slices.Contains([]string{".npy", ".npz", ".tar", ".tgz", ".onnx", ".parquet", packed.Extension}, ext),
		len(start) == 0 && !r.Compressed && compressed.Trim(name) != name:
		s.Close()
		return nil, fmt.Errorf("the file is damaged or cut short, or is not what its name says: it begins with %.24q", start)
	}
	return s, nil
}

// isONNX reports whether a file opens as exporters write an ONNX model: with a small
// ir_version, and then another of its fields.
func isONNX(start []byte) bool {
	return len(start) > 2 && start[0] == 0x08 && start[1] > 2 && start[1] < 0x20 && slices.Contains([]byte{0x12, 0x1a, 0x22, 0x28, 0x32, 0x3a, 0x42}, start[2])
}

// Close closes the file.
func (s *Source) Close() {
	s.Stored.Close()
	if s.scratch != nil {
		s.scratch.Close()
	}
}

// Regular returns the stored file if it can be read again, and otherwise nil.
func (s *Source) Regular() *stamp.File {
	if file, ok := s.Stored.(*stamp.File); ok && file.Regular() {
		return file
	}
	return nil
}

// seekable returns the plain bytes as a file, copying them into one if they
// are compressed or come from a pipe or an archive.
func (s *Source) seekable() (file *stamp.File, err error) {
	if file = s.Regular(); file != nil && !s.Compressed {
		return file, nil
	}
	if s.scratch, err = atomicfile.Scratch(""); err != nil {
		return nil, err
	}
	_, err = io.Copy(s.scratch, s)
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == s.scratch.Name() {
		err = atomicfile.ScratchError("", err)
	}
	info, failed := s.scratch.Stat()
	return &stamp.File{File: s.scratch, Stamp: stamp.Of(info, failed)}, s.Stored.Verdict(cmp.Or(err, failed))
}

// ReadMatrix reads a source that holds one matrix, in any format.
func ReadMatrix[T sparse.Float](ctx context.Context, s *Source, req *matrix.Request[T]) error {
	switch s.Format {
	case Text:
		return text.Read(ctx, s, req)
	case Market:
		return text.ReadMarket(ctx, s, req)
	case NPY:
		return numpy.ReadDense(ctx, s, req)
	case Zip:
		file, err := s.seekable()
		if err == nil {
			err = numpy.ReadArchive(ctx, file, file.Size(), req)
		}
		if errors.Is(err, numpy.ErrPickle) {
			return errTorchPickle
		}
		return err
	case Parquet:
		file, err := s.seekable()
		if err != nil {
			return err
		}
		return parquet.Read(ctx, file, file.Size(), req)
	case IDX:
		return numpy.ReadIDX(ctx, s, req)
	case ONNX:
		return errors.New("this is an ONNX model, where one matrix should be; name that file itself as the network")
	}
	return errors.New("this is a tar archive or a safetensors file, where one matrix should be")
}

// HasLabels reports, from its first lines or its footer, whether [ReadMatrix] would find labels in a source.
func (s *Source) HasLabels(hints matrix.Hints) bool {
	if s.Format != Parquet {
		return s.Format == Text && text.HasLabels(s, hints)
	}
	file, err := s.seekable()
	return err == nil && parquet.HasLabels(file, file.Size(), hints)
}

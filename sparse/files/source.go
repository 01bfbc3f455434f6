package files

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
	"github.com/millrace-hpc/millrace/internal/fileio/idx"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/numpy"
	"github.com/millrace-hpc/millrace/internal/fileio/safetensors"
	"github.com/millrace-hpc/millrace/internal/fileio/stamp"
	"github.com/millrace-hpc/millrace/internal/fileio/text"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files/internal/onnx"
)

type format int

const (
	textFormat format = iota
	// marketFormat is text that must be Matrix Market, lest its line of sizes
	// pass for an entry.
	marketFormat
	npyFormat
	zipFormat
	tarFormat
	idxFormat
	onnxFormat
	safetensorsFormat
)

// standardStream is the path of the standard input, or of the standard output.
const standardStream = "-"

// isStream reports whether a path can be read only once, as a pipe can.
func isStream(path string) bool {
	info, err := os.Stat(path)
	return path == standardStream || err == nil && !info.Mode().IsRegular()
}

// A storedFile is a file or an archive member, as it is stored.
type storedFile interface {
	io.ReadCloser
	// Verdict is as [stamp.File.Verdict]. Every read of the whole ends with it.
	Verdict(err error) error
}

// A source is an open file or archive member, decompressed.
type source struct {
	*compressed.Reader
	name    string
	format  format
	stored  storedFile
	scratch *os.File // a copy, if one was needed for random access
}

func openSource(path string) (*source, error) {
	open := stamp.Open
	if path == standardStream {
		// Opening /dev/stdin would fail for a socket.
		open = func(string) (*stamp.File, error) { return (&stamp.File{File: os.Stdin}).Dup() }
	}
	file, err := open(path)
	if err != nil {
		return nil, err
	}
	return newSource(path, file)
}

// newSource takes ownership of a stream, and tells its format from its first bytes.
func newSource(name string, stored storedFile) (*source, error) {
	r, err := compressed.NewReader(stored)
	if err != nil {
		defer stored.Close()
		return nil, stored.Verdict(err)
	}
	const tarMagicAt = 257
	s := &source{Reader: r, name: name, stored: stored}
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
		s.close()
		return nil, err
	case bytes.HasPrefix(start, []byte(numpy.Magic)):
		s.format = npyFormat
	case safetensors.Sniff(start):
		s.format = safetensorsFormat
	case bytes.HasPrefix(start, []byte("PK\x03\x04")), bytes.HasPrefix(start, []byte("PK\x05\x06")):
		s.format = zipFormat
	case len(start) == tarBlock && (bytes.HasPrefix(start[tarMagicAt:], []byte("ustar\x00")) || bytes.HasPrefix(start[tarMagicAt:], []byte("ustar  \x00"))):
		s.format = tarFormat
	case idx.Sniff(start):
		s.format = idxFormat
	case onnx.Sniff(start), ext == ".onnx" && len(start) > 0:
		s.format = onnxFormat
	case ext == ".mtx":
		s.format = marketFormat
	case slices.Contains([]string{".npy", ".npz", ".tar", ".tgz", ".onnx", packedExtension}, ext),
		len(start) == 0 && !r.Compressed && compressed.Trim(name) != name:
		s.close()
		return nil, fmt.Errorf("the file is damaged or cut short, or is not what its name says: it begins with %.24q", start)
	}
	return s, nil
}

func (s *source) close() {
	s.Release()
	s.stored.Close()
	if s.scratch != nil {
		s.scratch.Close()
	}
}

// regular returns the stored file if it can be read again, and otherwise nil.
func (s *source) regular() *stamp.File {
	if file, ok := s.stored.(*stamp.File); ok && file.Regular() {
		return file
	}
	return nil
}

// seekable returns the plain bytes as a file, copying them into one if they
// are compressed or come from a pipe or an archive.
func (s *source) seekable() (file *stamp.File, err error) {
	if file = s.regular(); file != nil && !s.Compressed {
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
	return &stamp.File{File: s.scratch, Stamp: stamp.Of(info, failed)}, s.stored.Verdict(cmp.Or(err, failed))
}

// readMatrix reads a source that holds one matrix, in any format.
func readMatrix[T sparse.Float](ctx context.Context, s *source, req *matrix.Request[T]) error {
	switch s.format {
	case textFormat:
		return text.Read(ctx, s, req)
	case marketFormat:
		return text.ReadMarket(ctx, s, req)
	case npyFormat:
		return numpy.ReadDense(ctx, s, req)
	case zipFormat:
		file, err := s.seekable()
		if err == nil {
			err = numpy.ReadArchive(ctx, file, file.Size(), req)
		}
		if errors.Is(err, numpy.ErrPickle) {
			return errTorchPickle
		}
		return err
	case idxFormat:
		return idx.Read(ctx, s, req)
	case onnxFormat:
		return errors.New("this is an ONNX model, where one matrix should be; name that file itself as the network")
	}
	return errors.New("this is a tar archive or a safetensors file, where one matrix should be")
}

// A fileError is an error that already says where it is.
type fileError struct {
	name string
	err  error
}

func (e *fileError) Error() string { return e.name + ": " + e.err.Error() }
func (e *fileError) Unwrap() error { return e.err }

// inFile says in which file an error is, and on which line if it knows.
func inFile(name string, err error) error {
	if _, located := errors.AsType[*fileError](err); located || err == nil {
		return err
	}
	if name == standardStream {
		name = "standard input"
	}
	if onLine, ok := errors.AsType[*matrix.LineError](err); ok {
		return &fileError{fmt.Sprintf("%s:%d", quote.Name(name), onLine.Line), onLine.Err}
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == name {
		err = failed.Err
	}
	return &fileError{quote.Name(name), err}
}

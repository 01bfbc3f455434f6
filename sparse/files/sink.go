package files

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/atomicfile"
	"github.com/millrace-hpc/millrace/internal/fileio/compressed"
	"github.com/millrace-hpc/millrace/internal/fileio/npy"
	"github.com/millrace-hpc/millrace/internal/fileio/text"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

const writeBuffer = 256 << 10

// A sink is a file being written: buffered, compressed as its name asks, and
// complete or untouched. Like any bufio.Writer, it keeps its first error.
type sink struct {
	*bufio.Writer
	file       *atomicfile.File
	compressor io.WriteCloser
}

func createSink(path string) (*sink, error) {
	if strings.EqualFold(filepath.Ext(path), ".bz2") {
		return nil, fmt.Errorf("cannot write %s: %w; use .gz or .zst", quote.Name(path), ErrExtension)
	}
	file, err := atomicfile.Create(streamPath(path))
	if err != nil {
		return nil, err
	}
	compressor, err := compressed.NewWriter(file, path)
	if err != nil {
		file.Discard()
		return nil, err
	}
	return &sink{bufio.NewWriterSize(compressor, writeBuffer), file, compressor}, nil
}

// streamPath returns the file that a path to write stands for.
func streamPath(path string) string {
	if path == standardStream {
		return "/dev/stdout"
	}
	return path
}

func (s *sink) commit() error {
	defer s.discard()
	if err := s.Flush(); err != nil {
		return err
	}
	if err := s.compressor.Close(); err != nil {
		return err
	}
	return s.file.Commit()
}

func (s *sink) discard() { s.file.Discard() }

// separatorFor returns what separates the fields of text at path. A path with
// no extension, such as /dev/stdout, is tab-separated.
func separatorFor(path string) (separator byte, isText bool) {
	switch compressed.Ext(path) {
	case ".tsv", ".txt", "":
		return '\t', true
	case ".csv":
		return ',', true
	}
	return '\t', false
}

// A matrixSink writes a matrix in the format of its extension.
type matrixSink[T sparse.Float] struct {
	*sink
	rows, cols int
	dense      bool

	encoder text.Encoder[T]
	entries int
	// body takes the lines of triplets. Matrix Market opens with their count,
	// so they wait in a scratch file until that is known.
	body    *bufio.Writer
	scratch *os.File
}

func createMatrix[T sparse.Float](path string) (*matrixSink[T], error) {
	m := &matrixSink[T]{dense: compressed.Ext(path) == ".npy"}
	separator, isText := separatorFor(path)
	market := compressed.Ext(path) == ".mtx"
	if !isText && !market && !m.dense {
		return nil, fmt.Errorf("cannot write %s: %w; use .tsv, .csv, .mtx or .npy", quote.Name(path), ErrExtension)
	}
	var err error
	if m.sink, err = createSink(path); err != nil {
		return nil, err
	}
	m.encoder.Separator, m.body = separator, m.Writer
	if market {
		if m.scratch, err = atomicfile.Scratch(m.file.Folder()); err != nil {
			m.discard()
			return nil, err
		}
		m.encoder.Separator, m.body = ' ', bufio.NewWriterSize(m.scratch, writeBuffer)
	}
	return m, nil
}

// begin sets the shape, before any row or entry.
func (m *matrixSink[T]) begin(rows, cols int) {
	m.rows, m.cols = rows, cols
	if m.dense {
		_, _ = m.Write(npy.Header[T](rows, cols)) // it only fills the buffer
	}
}

// ErrExtension reports a path to write whose extension names no suitable format.
var ErrExtension = errors.New("its extension names no format for this")

// entry writes an entry of a text format, with 0-based indices.
func (m *matrixSink[T]) entry(row, col int, value T) (err error) {
	if value != 0 {
		m.entries++
		_, err = m.body.Write(m.encoder.Append(m.body.AvailableBuffer(), row+1, col+1, value))
	}
	return err
}

// row writes the next row of any format.
func (m *matrixSink[T]) row(i int, values []T) error {
	if m.dense {
		_, err := m.Write(raw.Bytes(values))
		return err
	}
	for j, value := range values {
		if err := m.entry(i, j, value); err != nil {
			return err
		}
	}
	return nil
}

func (m *matrixSink[T]) commit() error {
	defer m.discard()
	if m.scratch != nil {
		if err := m.body.Flush(); err != nil {
			return err
		}
		header := bytes.NewReader(text.MarketHeader(m.rows, m.cols, m.entries))
		if _, err := io.Copy(m.sink, io.MultiReader(header, io.NewSectionReader(m.scratch, 0, math.MaxInt64))); err != nil {
			return err
		}
	}
	return m.sink.commit()
}

func (m *matrixSink[T]) discard() {
	if m.scratch != nil {
		m.scratch.Close()
	}
	m.sink.discard()
}

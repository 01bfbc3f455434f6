package outfile

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/millrace-hpc/millrace/internal/fileio/atomicfile"
	"github.com/millrace-hpc/millrace/internal/fileio/compressed"
	"github.com/millrace-hpc/millrace/internal/fileio/npy"
	"github.com/millrace-hpc/millrace/internal/fileio/text"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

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

// A matrixFile writes a matrix in the format of its extension.
type matrixFile[T sparse.Float] struct {
	*File
	rows, cols int
	dense      bool

	encoder text.Encoder[T]
	entries int
	// body takes the lines of triplets. Matrix Market opens with their count,
	// so they wait in a scratch file until that is known.
	body    *bufio.Writer
	scratch *os.File
}

func createMatrix[T sparse.Float](path string) (*matrixFile[T], error) {
	m := &matrixFile[T]{dense: compressed.Ext(path) == ".npy"}
	separator, isText := separatorFor(path)
	market := compressed.Ext(path) == ".mtx"
	if !isText && !market && !m.dense {
		return nil, fmt.Errorf("cannot write %s: %w; use .tsv, .csv, .mtx or .npy", quote.Name(path), ErrExtension)
	}
	var err error
	if m.File, err = Create(path); err != nil {
		return nil, err
	}
	m.encoder.Separator, m.body = separator, m.Writer
	if market {
		if m.scratch, err = atomicfile.Scratch(m.file.Folder()); err != nil {
			m.Discard()
			return nil, err
		}
		m.encoder.Separator, m.body = ' ', bufio.NewWriterSize(m.scratch, writeBuffer)
	}
	return m, nil
}

// begin sets the shape, before any row or entry.
func (m *matrixFile[T]) begin(rows, cols int) {
	m.rows, m.cols = rows, cols
	if m.dense {
		_, _ = m.Write(npy.Header[T](rows, cols)) // it only fills the buffer
	}
}

// entry writes an entry of a text format, with 0-based indices.
func (m *matrixFile[T]) entry(row, col int, value T) (err error) {
	if value != 0 {
		m.entries++
		_, err = m.body.Write(m.encoder.Append(m.body.AvailableBuffer(), row+1, col+1, value))
	}
	return err
}

// row writes the next row of any format.
func (m *matrixFile[T]) row(i int, values []T) error {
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

func (m *matrixFile[T]) Commit() error {
	defer m.Discard()
	if m.scratch != nil {
		if err := m.body.Flush(); err != nil {
			return err
		}
		header := bytes.NewReader(text.MarketHeader(m.rows, m.cols, m.entries))
		if _, err := io.Copy(m.File, io.MultiReader(header, io.NewSectionReader(m.scratch, 0, math.MaxInt64))); err != nil {
			return err
		}
	}
	return m.File.Commit()
}

func (m *matrixFile[T]) Discard() {
	if m.scratch != nil {
		m.scratch.Close()
	}
	m.File.Discard()
}

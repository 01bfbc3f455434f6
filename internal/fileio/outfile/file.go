// Package outfile writes results and inputs, in the format and with the compression that a path's extension names.
package outfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/atomicfile"
	"github.com/millrace-hpc/millrace/internal/fileio/compressed"
	"github.com/millrace-hpc/millrace/internal/fileio/overwrite"
	"github.com/millrace-hpc/millrace/internal/fileio/packed"
	"github.com/millrace-hpc/millrace/internal/quote"
)

const writeBuffer = 256 << 10

// ErrExtension reports a path to write whose extension names no suitable format.
var ErrExtension = errors.New("its extension names no format for this")

// A File is a file being written: buffered, compressed as its name asks, and
// complete or untouched. Like any bufio.Writer, it keeps its first error.
type File struct {
	*bufio.Writer
	file       *atomicfile.File
	compressor io.WriteCloser
}

// Create starts a file. The path "-" is the standard output.
func Create(path string) (*File, error) {
	if strings.EqualFold(filepath.Ext(path), ".bz2") {
		return nil, fmt.Errorf("cannot write %s: %w; use .gz or .zst", quote.Name(path), ErrExtension)
	}
	file, err := atomicfile.Create(overwrite.Target(path))
	if err != nil {
		return nil, err
	}
	compressor, err := compressed.NewWriter(file, path)
	if err != nil {
		file.Discard()
		return nil, err
	}
	return &File{bufio.NewWriterSize(compressor, writeBuffer), file, compressor}, nil
}

// Commit puts the file in place.
func (f *File) Commit() error {
	defer f.Discard()
	if err := f.Flush(); err != nil {
		return err
	}
	if err := f.compressor.Close(); err != nil {
		return err
	}
	return f.file.Commit()
}

// Discard drops the file. After Commit it does nothing.
func (f *File) Discard() { f.file.Discard() }

// IsPacked reports whether a path asks for the packed format.
func IsPacked(path string) bool { return strings.EqualFold(filepath.Ext(path), packed.Extension) }

// WritePacked has write fill a file in any order, and commits it.
func WritePacked(path string, write func(*atomicfile.File) error) error {
	file, err := atomicfile.Create(path)
	if err != nil {
		return err
	}
	defer file.Discard()
	if err := write(file); err != nil {
		return err
	}
	return file.Commit()
}

// Package npy writes matrices in the format of numpy.lib.format. Each row has a
// fixed place in the file, so that several writers can fill in one matrix.
package npy

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"strings"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

// Magic opens every .npy file.
const Magic = "\x93NUMPY"

// Header returns what precedes the elements of a matrix of T in C order.
func Header[T sparse.Float](rows, cols int) []byte {
	const prefix, alignment = len(Magic) + 4, 64
	dict := fmt.Sprintf("{'descr': '<f%d', 'fortran_order': False, 'shape': (%d, %d), }", raw.Size[T](), rows, cols)
	dict += strings.Repeat(" ", alignment-1-(prefix+len(dict))%alignment) + "\n"
	return append(binary.LittleEndian.AppendUint16([]byte(Magic+"\x01\x00"), uint16(len(dict))), dict...)
}

// writeBuffer is how many bytes are written at once, which suits a parallel file system's stripes.
const writeBuffer = 1 << 20

// A RowWriter writes ranges of a matrix's rows to their places, in any order.
type RowWriter[T sparse.Float] struct {
	file   io.WriterAt
	dataAt int64
	zeros  []T // a row
	buffer *bufio.Writer
}

// NewRowWriter writes to a file that has, or will get, the [Header] of this shape.
func NewRowWriter[T sparse.Float](file io.WriterAt, rows, cols int) *RowWriter[T] {
	return &RowWriter[T]{file, int64(len(Header[T](rows, cols))), make([]T, cols), bufio.NewWriterSize(nil, writeBuffer)}
}

// Write writes the rows of an output, which is as wide as the matrix and has its values.
func (w *RowWriter[T]) Write(out *sparse.Output[T]) error {
	w.buffer.Reset(io.NewOffsetWriter(w.file, w.dataAt+int64(out.First)*int64(len(w.zeros)*raw.Size[T]())))
	for i := range out.Rows {
		row := out.Row(i)
		if row == nil {
			row = w.zeros
		}
		if _, err := w.buffer.Write(raw.Bytes(row)); err != nil {
			return err
		}
	}
	return w.buffer.Flush()
}

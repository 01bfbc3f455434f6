package numpy

import (
	"errors"
	"io"
	"slices"

	"github.com/millrace-hpc/millrace/internal/fileio/blocks"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/number"
	"github.com/millrace-hpc/millrace/sparse"
)

// InPlace is an .npy of which only the header has been read. It has the rows that [ReadDense] gives.
type InPlace[T sparse.Float] struct {
	element    number.Type
	rows, cols int
	data       blocks.Region
}

// OpenInPlace reads the header of a file of some size, and states its shape to req.
func OpenInPlace[T sparse.Float](file io.ReaderAt, size int64, req *matrix.Request[T]) (*InPlace[T], error) {
	header := io.NewSectionReader(file, 0, size)
	a, err := openNumbers(header)
	if err != nil {
		return nil, err
	}
	dataAt, err := header.Seek(0, io.SeekCurrent)
	switch {
	case err != nil:
		return nil, err
	case a.fortran:
		return nil, errors.New("it is in Fortran order, which scatters each row")
	case size-dataAt != int64(a.length*a.element.Size):
		return nil, errors.New("it is not the size that its header promises")
	}
	in := &InPlace[T]{element: a.element, data: blocks.Region{File: file, Offset: dataAt, Length: size - dataAt}}
	in.rows, in.cols, err = stateShape(a, req)
	return in, err
}

// Regions returns the part of the file that holds the rows.
func (in *InPlace[T]) Regions() []*blocks.Region { return []*blocks.Region{&in.data} }

// Verify has nothing to compare, since the format has no checksum.
func (*InPlace[T]) Verify() error { return nil }

// Slice reads the non-zero elements of a range of the rows, and does not check that they are finite.
func (in *InPlace[T]) Slice(first, end int) (*sparse.Batch[T], error) {
	b := &sparse.Batch[T]{Width: in.cols, Start: make([]int64, 1, end-first+1)}
	elements, rowBytes := (end-first)*in.cols, int64(in.cols*in.element.Size)
	decoded := make([]float64, min(elements, blocks.Size/in.element.Size))
	col, seen := 0, 0
	err := in.data.Read(int64(first)*rowBytes, int64(end)*rowBytes, func(part []byte) {
		values := decoded[:len(part)/in.element.Size]
		in.element.Decode(values, part)
		if len(b.Index)+len(values) > min(cap(b.Index), cap(b.Value)) {
			// Expect the rest to be a little denser than what has been seen.
			left := elements - seen
			room := min(left, len(values)+int(1.1*float64(left)*float64(len(b.Index))/float64(max(seen, 1))))
			b.Index, b.Value = slices.Grow(b.Index, room), slices.Grow(b.Value, room)
		}
		for seen += len(values); len(values) > 0; {
			n := min(len(values), in.cols-col)
			appendNonZero(b, int32(col), values[:n])
			if values, col = values[n:], col+n; col == in.cols {
				b.Start, col = append(b.Start, int64(len(b.Index))), 0
			}
		}
	})
	return b, err
}

// appendNonZero adds values from a column on to a batch that has room for them all. It
// stores each one and then decides whether to keep it, since a branch would be mispredicted.
func appendNonZero[T sparse.Float](b *sparse.Batch[T], col int32, values []float64) {
	n := len(b.Index)
	index, value := b.Index[:n+len(values)], b.Value[:n+len(values)]
	for j, x := range values {
		index[n], value[n] = col+int32(j), T(x)
		kept := 0
		if T(x) != 0 {
			kept = 1
		}
		n += kept
	}
	b.Index, b.Value = index[:n], value[:n]
}

package packed

import (
	"cmp"
	"io"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files/internal/blocks"
	"github.com/millrace-hpc/millrace/sparse/files/internal/safetensors"
)

// InPlace is packed inputs of which only the header has been read. Once its regions
// have their sums, Verify and a valid Slice of every row check all that [OpenInputs] does.
type InPlace[T sparse.Float] struct {
	header              *reader
	start, index, value tensorRegion
}

type tensorRegion struct {
	blocks.Region
	tensor *safetensors.Tensor
}

// OpenInPlace takes the header of a file of some size. It drops the tensors' Data unread.
func OpenInPlace[T sparse.Float](header *safetensors.File, file io.ReaderAt, size int64) (*InPlace[T], error) {
	r, err := open(header, inputsKind)
	if err != nil {
		return nil, err
	}
	start, index, value, err := r.inputVectors()
	if err != nil {
		return nil, err
	}
	if r.Rows < 0 || start.Shape[0] != r.Rows+1 || index.Shape[0] != value.Shape[0] {
		return nil, damaged("its tensors are not the size of %d rows", r.Rows)
	}
	dataAt := size // the tensors end the file, with no gaps
	for _, t := range header.Tensors {
		dataAt -= int64(len(t.Data))
	}
	region := func(t *safetensors.Tensor) tensorRegion {
		return tensorRegion{blocks.Region{File: file, Offset: dataAt + t.Offsets[0], Length: int64(len(t.Data))}, t}
	}
	in := &InPlace[T]{r, region(start), region(index), region(value)}
	for _, t := range header.Tensors {
		t.Data = nil
	}
	return in, nil
}

// Dims returns the shape that the file states.
func (in *InPlace[T]) Dims() (rows, width int) { return in.header.Rows, in.header.Width }

// Regions returns the parts of the file that hold the rows.
func (in *InPlace[T]) Regions() []*blocks.Region {
	return []*blocks.Region{&in.start.Region, &in.index.Region, &in.value.Region}
}

// Verify compares the regions' sums with the checksums in the header.
func (in *InPlace[T]) Verify() (err error) {
	for _, t := range []*tensorRegion{&in.start, &in.index, &in.value} {
		err = cmp.Or(err, in.header.compare(t.tensor, t.Checksum()))
	}
	return err
}

// Slice reads a range of the rows, and does not validate them.
func (in *InPlace[T]) Slice(first, end int) (*sparse.Batch[T], error) {
	start, err := readElements[int64](&in.start, int64(first), int64(end+1))
	if err != nil {
		return nil, err
	}
	lo, hi, entries := start[0], start[end-first], int64(in.index.tensor.Shape[0])
	if lo < 0 || lo > hi || hi > entries || first == 0 && lo != 0 || end == in.header.Rows && hi != entries {
		return nil, damaged("its offsets do not span %d rows of %d entries", in.header.Rows, entries)
	}
	for i := range start {
		start[i] -= lo
	}
	b := &sparse.Batch[T]{Width: in.header.Width, Start: start}
	if b.Index, err = readElements[int32](&in.index, lo, hi); err != nil {
		return nil, err
	}
	if in.value.tensor.Dtype == single {
		b.Value, err = readValues[T, float32](&in.value, lo, hi)
	} else {
		b.Value, err = readValues[T, float64](&in.value, lo, hi)
	}
	return b, err
}

func readValues[T, Stored sparse.Float](t *tensorRegion, first, end int64) ([]T, error) {
	stored, err := readElements[Stored](t, first, end)
	return convert[T](stored), err
}

func readElements[E raw.Number](t *tensorRegion, first, end int64) ([]E, error) {
	elements, size := make([]E, end-first), int64(raw.Size[E]())
	left := raw.Bytes(elements)
	return elements, t.Read(first*size, end*size, func(part []byte) { left = left[copy(left, part):] })
}

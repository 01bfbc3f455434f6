package packed

import (
	"hash/crc32"
	"io"
	"slices"
	"unsafe"

	"github.com/millrace-hpc/millrace/internal/fileio/blocks"
	"github.com/millrace-hpc/millrace/internal/fileio/safetensors"
	"github.com/millrace-hpc/millrace/internal/kernel/parallel"
	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/internal/memory/hugepage"
	"github.com/millrace-hpc/millrace/internal/raw"
)

// shareBytes is how much of a long range one goroutine copies. Two seldom wait for the same huge page.
const shareBytes = 4 * hugepage.Bytes

// A vector is a tensor in a file that may change.
type vector struct {
	blocks.Region
	tensor *safetensors.Tensor
	kept   []byte // a copy of the whole, or nil
}

// newVector takes a tensor of a file in which the tensors begin at dataAt.
func newVector(t *safetensors.Tensor, file io.ReaderAt, dataAt int64) *vector {
	return &vector{Region: blocks.Region{File: file, Offset: dataAt + t.Offsets[0], Length: int64(len(t.Data))}, tensor: t}
}

// sumWhole gives a vector its sums from the tensor's Data, and returns its elements. It keeps a copy
// if asked to and there is room for two such tensors, or if another writer left the tensor unaligned.
func sumWhole[E raw.Number](v *vector, keep bool) []E {
	data := v.tensor.Data
	if keep && !memory.TooMuchToCache(2*v.Length) || uintptr(unsafe.Pointer(unsafe.SliceData(data)))%uintptr(raw.Size[E]()) != 0 {
		v.kept = raw.Bytes(hugepage.Make[E](v.tensor.Shape[0]))
		data = v.kept
	}
	for block := range slices.Chunk(data, blocks.Size) {
		if v.kept != nil {
			copy(block, v.tensor.Data[len(v.Sums)*blocks.Size:])
		}
		v.Sums = append(v.Sums, crc32.ChecksumIEEE(block))
	}
	return raw.Slice[E](data)
}

// take returns elements first up to end as they were summed, which the caller must not change.
func take[E raw.Number](v *vector, first, end int64) ([]E, error) {
	if v.kept != nil {
		return raw.Slice[E](v.kept)[first:end:end], nil
	}
	copied := hugepage.Make[E](int(end - first))
	to, from := raw.Bytes(copied), first*int64(raw.Size[E]())
	// The device waits for a run's first batch, so its cores are free to help.
	return copied, parallel.Ranges(len(to), shareBytes, func(lo, hi int) error { return v.Fill(to[lo:hi], from+int64(lo)) })
}

package packed

import (
	"hash/crc32"
	"slices"
	"unsafe"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse/files/internal/safetensors"
	"github.com/millrace-hpc/millrace/sparse/files/internal/stamp"
)

// blockBytes is the spacing of a checkedVector's checksums, which so take a
// thousandth of its size.
const blockBytes = 4096

// A checkedVector is a tensor in a file that may change. Any range of it can be
// copied out, and proved to be as it was when the whole was verified.
type checkedVector[E raw.Number] struct {
	tensor   *safetensors.Tensor
	elements []E
	sums     []uint32 // sums[k] is the CRC of the first k blocks
}

// checkedVectorOf returns a vector in place, unless another writer left it unaligned.
func checkedVectorOf[E raw.Number](t *safetensors.Tensor) *checkedVector[E] {
	if uintptr(unsafe.Pointer(unsafe.SliceData(t.Data)))%uintptr(raw.Size[E]()) != 0 {
		return &checkedVector[E]{tensor: t, elements: clone[E](t)}
	}
	return &checkedVector[E]{tensor: t, elements: raw.Slice[E](t.Data)}
}

// verify compares the whole with its checksum, and notes the sums on the way.
func (v *checkedVector[E]) verify(r *reader) error {
	data, sum := raw.Bytes(v.elements), uint32(0)
	v.sums = make([]uint32, 1, len(data)/blockBytes+2)
	for block := range slices.Chunk(data, blockBytes) {
		sum = crc32.Update(sum, crc32.IEEETable, block)
		v.sums = append(v.sums, sum)
	}
	return r.compare(v.tensor, sum)
}

// copyOut returns elements first up to end. The CRC runs from the start of their
// first block to the end of their last, through the copy and not the original.
func (v *checkedVector[E]) copyOut(first, end int) ([]E, error) {
	copied := slices.Clone(v.elements[first:end])
	data, lo, hi := raw.Bytes(v.elements), first*raw.Size[E](), end*raw.Size[E]()
	firstBlock, endBlock := lo/blockBytes, (hi+blockBytes-1)/blockBytes
	sum := v.sums[firstBlock]
	for _, part := range [][]byte{data[firstBlock*blockBytes : lo], raw.Bytes(copied), data[hi:min(endBlock*blockBytes, len(data))]} {
		sum = crc32.Update(sum, crc32.IEEETable, part)
	}
	if sum != v.sums[endBlock] {
		return nil, stamp.ErrChanged
	}
	return copied, nil
}

package packed

import (
	"hash/crc32"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-hpc/millrace/internal/memory/hugepage"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/topology"
	"github.com/millrace-hpc/millrace/sparse/files/internal/safetensors"
	"github.com/millrace-hpc/millrace/sparse/files/internal/stamp"
)

// blockBytes is the spacing of a checkedVector's checksums, which so take a
// thousandth of its size.
const blockBytes = 4096

// pieceBytes is how much is copied at a time, so that the checksum finds it in cache.
const pieceBytes = 64 << 10

// shareBytes is how much of a long range one goroutine copies. Two seldom wait for the same huge page.
const shareBytes = 4 * hugepage.Bytes

// A checkedVector is a tensor in a file that may change. It hands out ranges as
// they were when the whole was verified: from a copy of the whole if it keeps
// one, and otherwise by copying the range and proving it unchanged.
type checkedVector[E raw.Number] struct {
	tensor   *safetensors.Tensor
	kept     bool
	elements []E      // in the file's memory, unless kept
	sums     []uint32 // sums[k] is the CRC of the first k blocks
}

// checkedVectorOf keeps a copy if asked to and there is room for two such tensors, or if
// another writer left the tensor unaligned.
func checkedVectorOf[E raw.Number](t *safetensors.Tensor, keep bool) *checkedVector[E] {
	if keep && !topology.Dear(2*int64(len(t.Data))) || uintptr(unsafe.Pointer(unsafe.SliceData(t.Data)))%uintptr(raw.Size[E]()) != 0 {
		return &checkedVector[E]{tensor: t, kept: true, elements: hugepage.Make[E](t.Shape[0])}
	}
	return &checkedVector[E]{tensor: t, elements: raw.Slice[E](t.Data)}
}

// verify fills the copy, if there is one, and compares the whole with its
// checksum. It comes before any other use.
func (v *checkedVector[E]) verify(r *reader) error {
	data, sum := raw.Bytes(v.elements), uint32(0)
	v.sums = make([]uint32, 1, len(data)/blockBytes+2)
	for at := 0; at < len(data); at += blockBytes {
		block := data[at:min(at+blockBytes, len(data))]
		if v.kept {
			copy(block, v.tensor.Data[at:])
		}
		sum = crc32.Update(sum, crc32.IEEETable, block)
		v.sums = append(v.sums, sum)
	}
	return r.compare(v.tensor, sum)
}

// take returns elements first up to end, which the caller must not change.
func (v *checkedVector[E]) take(first, end int) ([]E, error) {
	if v.kept {
		return v.elements[first:end:end], nil
	}
	copied := hugepage.Make[E](end - first)
	to, from := raw.Bytes(copied), first*raw.Size[E]()
	if len(to) <= shareBytes {
		return copied, v.copyChecked(to, from)
	}
	// The device waits for a run's first batch, so its cores are free to help.
	var shares errgroup.Group
	shares.SetLimit(runtime.GOMAXPROCS(0))
	for at := 0; at < len(to); at += shareBytes {
		shares.Go(panics.Guard(func() error { return v.copyChecked(to[at:min(at+shareBytes, len(to))], from+at) }))
	}
	return copied, shares.Wait()
}

// copyChecked fills to with the tensor's bytes from lo on, and fails if they have
// changed. The CRC runs over whole blocks, through the copy and not the original.
func (v *checkedVector[E]) copyChecked(to []byte, lo int) error {
	data, hi := raw.Bytes(v.elements), lo+len(to)
	firstBlock, endBlock := lo/blockBytes, (hi+blockBytes-1)/blockBytes
	sum := crc32.Update(v.sums[firstBlock], crc32.IEEETable, data[firstBlock*blockBytes:lo])
	for piece := range slices.Chunk(to, pieceBytes) {
		lo += copy(piece, data[lo:])
		sum = crc32.Update(sum, crc32.IEEETable, piece)
	}
	sum = crc32.Update(sum, crc32.IEEETable, data[hi:min(endBlock*blockBytes, len(data))])
	if sum != v.sums[endBlock] {
		return stamp.ErrChanged
	}
	return nil
}

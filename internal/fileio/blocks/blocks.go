// Package blocks reads parts of a file, and proves each to be as it was when the
// whole was summed. Several processes can share the work of summing, and each then
// reads only the parts that it needs.
package blocks

import (
	"cmp"
	"hash/crc32"
	"io"
	"slices"
	"sync"

	"github.com/millrace-hpc/millrace/internal/fileio/stamp"
)

const (
	// Size is the bytes in a block, which is a multiple of any element's size.
	Size = 16 << 10
	// readSize is the most that is read at once.
	readSize = 64 * Size
)

var buffers = sync.Pool{New: func() any { return new([readSize]byte) }}

// A Region is a run of bytes in a file. Its methods may be called at once.
type Region struct {
	File           io.ReaderAt
	Offset, Length int64
	// Sums has the CRC-32 of each block. It is set, from [Region.Sum], before any other use.
	Sums []uint32
}

// Blocks counts a last, shorter block too.
func (r *Region) Blocks() int { return int((r.Length + Size - 1) / Size) }

// Sum fills sums with the CRCs of the blocks from first on.
func (r *Region) Sum(sums []uint32, first int) error {
	return r.eachBlock(nil, first, first+len(sums), func(i int, block []byte) error {
		sums[i-first] = crc32.ChecksumIEEE(block)
		return nil
	})
}

// Read hands bytes first up to end to use, a block at a time. They last until use returns.
func (r *Region) Read(first, end int64, use func([]byte)) error {
	if first == end {
		return nil
	}
	return r.eachBlock(nil, int(first/Size), int((end+Size-1)/Size), func(i int, block []byte) error {
		if err := r.check(i, block); err != nil {
			return err
		}
		at := int64(i) * Size
		use(block[max(first-at, 0):min(end-at, Size)])
		return nil
	})
}

// Fill fills dst with the bytes from first on. Whole blocks are read straight into it.
func (r *Region) Fill(dst []byte, first int64) error {
	end := first + int64(len(dst))
	lo := min((first+Size-1)/Size*Size, end)
	hi := max(end/Size*Size, lo)
	return cmp.Or(
		r.Read(first, lo, func(part []byte) { copy(dst, part) }),
		r.eachBlock(dst[lo-first:], int(lo/Size), int(hi/Size), r.check),
		r.Read(hi, end, func(part []byte) { copy(dst[hi-first:], part) }))
}

func (r *Region) check(i int, block []byte) error {
	if crc32.ChecksumIEEE(block) != r.Sums[i] {
		return stamp.ErrChanged
	}
	return nil
}

// eachBlock reads blocks first up to end into dst, or if that is nil, through a buffer.
func (r *Region) eachBlock(dst []byte, first, end int, use func(i int, block []byte) error) error {
	buffer, _ := buffers.Get().(*[readSize]byte)
	defer buffers.Put(buffer)
	for i := first; i < end; {
		at := int64(i) * Size
		part := buffer[:min(readSize, int64(end)*Size-at, r.Length-at)]
		if dst != nil {
			part = dst[(i-first)*Size:][:len(part)]
		}
		if _, err := r.File.ReadAt(part, r.Offset+at); err != nil {
			return err
		}
		for block := range slices.Chunk(part, Size) {
			if err := use(i, block); err != nil {
				return err
			}
			i++
		}
	}
	return nil
}

// Checksum returns the CRC-32 of the whole region, from those of its blocks. Appending
// n bytes multiplies a CRC by x^(8n), modulo the CRC's polynomial, and adds their own.
func (r *Region) Checksum() (sum uint32) {
	shift := powerOfX(8 * Size)
	for i, next := range r.Sums {
		if left := r.Length - int64(i)*Size; left < Size {
			shift = powerOfX(8 * left)
		}
		sum = multiply(sum, shift) ^ next
	}
	return sum
}

// one is the polynomial 1. A CRC holds the coefficient of x^k in bit 31-k.
const one = 1 << 31

func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		if a&one != 0 {
			product ^= b
		}
		b = b>>1 ^ b&1*crc32.IEEE // times x
	}
	return product
}

func powerOfX(n int64) uint32 {
	power := uint32(one)
	for square := uint32(one >> 1); n > 0; n, square = n>>1, multiply(square, square) {
		if n&1 == 1 {
			power = multiply(power, square)
		}
	}
	return power
}

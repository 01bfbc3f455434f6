package checkpoint

import (
	"bufio"
	"errors"
	"hash/crc32"
	"io"
	"slices"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

// A record is five 64-bit counts (First, Rows, Width and the lengths of Live
// and Values), then Live, then Values, then a CRC-32C. The CRC starts from that
// of the header, so a record is valid only in the checkpoint that it came from.
//
// A record may have each live row's best few classes in place of Values. The last
// count is then minus their number, and all the classes come before all their scores.
const (
	counts      = 5
	sumLength   = 4
	leastRecord = 8*counts + sumLength
)

type recordHead [counts]int

// lengths returns the length of Live and of Values, and the number of each row's best classes.
func (h recordHead) lengths() (live, values, top int) { return h[3], max(h[4], 0), -min(h[4], 0) }

// recordSize returns the bytes of the record with some counts, if that many are left.
func recordSize[T sparse.Float](head recordHead, left int64) (size int64, fits bool) {
	live, values, top := head.lengths()
	// Bounding each length first keeps the sum from overflowing.
	if min(live, top) < 0 || int64(max(live, values)) > left || int64(top) > left/int64(max(live, 1)) {
		return 0, false
	}
	size = int64(leastRecord + live*raw.Size[int]() + values*raw.Size[T]() + live*top*(raw.Size[int32]()+raw.Size[T]()))
	return size, size <= left
}

// arrays returns the memory of what a record has after its counts.
func arrays[T sparse.Float](o *sparse.Output[T]) [][]byte {
	if len(o.Values) > 0 {
		return [][]byte{raw.Bytes(o.Live), raw.Bytes(o.Values)}
	}
	return [][]byte{raw.Bytes(o.Live), raw.Bytes(o.Best.Classes), raw.Bytes(o.Best.Scores)}
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(seed uint32, parts [][]byte) uint32 {
	for _, part := range parts {
		seed = crc32.Update(seed, castagnoli, part)
	}
	return seed
}

func writeRecord[T sparse.Float](w *bufio.Writer, seed uint32, o *sparse.Output[T]) error {
	head := recordHead{o.First, o.Rows, o.Width, len(o.Live), len(o.Values)}
	if len(o.Values) == 0 && len(o.Best.Classes) > 0 {
		head[counts-1] = -o.Best.Top
	}
	parts := append([][]byte{raw.Bytes(head[:])}, arrays(o)...)
	for _, part := range append(parts, raw.Bytes([]uint32{checksum(seed, parts)})) {
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return w.Flush()
}

// errNoRecord marks the end of what can be trusted.
var errNoRecord = errors.New("a record is incomplete or damaged")

// A recordReader reads the records in a section of the file.
type recordReader[T sparse.Float] struct {
	in   *bufio.Reader
	seed uint32
	left int64            // bytes after the last good record
	out  sparse.Output[T] // that record, whose arrays the next one reuses
}

func (r *recordReader[T]) next() (*sparse.Output[T], error) {
	var head recordHead
	if r.left < leastRecord {
		return nil, errNoRecord
	}
	if _, err := io.ReadFull(r.in, raw.Bytes(head[:])); err != nil {
		return nil, err
	}
	first, rows, width := head[0], head[1], head[2]
	live, values, top := head.lengths()
	size, fits := recordSize[T](head, r.left)
	if !fits || first != r.out.First+r.out.Rows {
		return nil, errNoRecord
	}

	out := sparse.Output[T]{
		First: first, Rows: rows, Width: width,
		Live:   slices.Grow(r.out.Live[:0], live)[:live],
		Values: slices.Grow(r.out.Values[:0], values)[:values],
	}
	if top > 0 {
		out.Best = sparse.Best[T]{Top: top, Classes: make([]int32, live*top), Scores: make([]T, live*top)}
	}
	var sum [1]uint32
	parts := append([][]byte{raw.Bytes(head[:])}, arrays(&out)...)
	for _, part := range append(arrays(&out), raw.Bytes(sum[:])) {
		if _, err := io.ReadFull(r.in, part); err != nil {
			return nil, err
		}
	}
	if sum[0] != checksum(r.seed, parts) {
		return nil, errNoRecord
	}
	r.out, r.left = out, r.left-size
	return &r.out, nil
}

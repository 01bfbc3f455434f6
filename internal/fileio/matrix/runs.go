package matrix

import (
	"math"
	"math/bits"

	"github.com/millrace-hpc/millrace/sparse"
)

// An entry is as it lies in a run. Its line is 0 if the format has none.
type entry[T sparse.Float] struct {
	value       T
	list, index int32
	line        uint32
}

// appendEntries appends those of a chunk.
func appendEntries[T sparse.Float](entries []entry[T], c *Chunk[T]) []entry[T] {
	marks, line := c.marks, 0
	for k, value := range c.Value {
		for ; len(marks) > 0 && marks[0].entry == k; marks = marks[1:] {
			line = marks[0].line
		}
		if line > math.MaxUint32 {
			line = 0
		}
		entries = append(entries, entry[T]{value, c.Row[k], c.Col[k], uint32(line)})
		line += min(line, 1)
	}
	return entries
}

// sortByList is a stable radix sort of at least one entry. It moves them between
// two buffers of one length, and returns first the one in which they end.
func sortByList[T sparse.Float](entries, spare []entry[T]) (sorted, other []entry[T]) {
	lo, hi, inOrder := entries[0].list, entries[0].list, true
	for i := range entries {
		list := entries[i].list
		inOrder = inOrder && list >= hi
		lo, hi = min(lo, list), max(hi, list)
	}
	const digit = 8
	for shift := 0; !inOrder && shift < bits.Len32(uint32(hi-lo)); shift += digit {
		var next [1 << digit]int
		for i := range entries {
			next[uint8((entries[i].list-lo)>>shift)]++
		}
		at := 0
		for d, count := range next {
			next[d], at = at, at+count
		}
		for _, e := range entries {
			d := uint8((e.list - lo) >> shift)
			spare[next[d]] = e
			next[d]++
		}
		entries, spare = spare, entries
	}
	return entries, spare
}

// A run is entries first up to end of a scratch file, which are in order of list.
type run struct{ first, end int64 }

// A cursor reads a run through a buffer.
type cursor[T sparse.Float] struct {
	unread          run
	buffer, pending []entry[T]
}

// take appends the entries of a list, if they come next.
func (c *cursor[T]) take(from array[entry[T]], list int32, to []entry[T]) ([]entry[T], error) {
	for {
		n := 0
		for n < len(c.pending) && c.pending[n].list == list {
			n++
		}
		to, c.pending = append(to, c.pending[:n]...), c.pending[n:]
		if len(c.pending) > 0 || c.unread.first == c.unread.end {
			return to, nil
		}
		c.pending = c.buffer[:min(int64(len(c.buffer)), c.unread.end-c.unread.first)]
		if err := from.read(c.unread.first, c.pending); err != nil {
			return nil, err
		}
		c.unread.first += int64(len(c.pending))
	}
}

// merge hands the entries of some runs to emit, in order of list and then of run. Each
// call has whole lists: about band entries of them, or a range of about band lists.
// The runs share a buffer, which must have an entry for each.
func merge[T sparse.Float](from array[entry[T]], runs []run, buffer []entry[T], band int, emit func([]entry[T]) error) (err error) {
	const none = math.MaxInt32
	cursors, each := make([]cursor[T], len(runs)), len(buffer)/len(runs)
	for i, r := range runs {
		cursors[i] = cursor[T]{unread: r, buffer: buffer[i*each:][:each]}
	}
	var merged []entry[T]
	// No entry is in list -1, so the first round only fills the buffers.
	for list := int32(-1); list != none; {
		next := int32(none)
		for i := range cursors {
			c := &cursors[i]
			if list < 0 || len(c.pending) > 0 && c.pending[0].list == list {
				if merged, err = c.take(from, list, merged); err != nil {
					return err
				}
			}
			if len(c.pending) > 0 {
				next = min(next, c.pending[0].list)
			}
		}
		if list = next; len(merged) >= band || len(merged) > 0 && (list == none || int(list-merged[0].list) >= band) {
			if err := emit(merged); err != nil {
				return err
			}
			merged = merged[:0]
		}
	}
	return nil
}

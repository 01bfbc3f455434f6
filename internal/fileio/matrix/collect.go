package matrix

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"

	"github.com/millrace-hpc/millrace/internal/kernel/parallel"
	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/internal/memory/hugepage"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

// entriesPerWorker is the least work that is worth a goroutine.
const entriesPerWorker = 1 << 17

// A Collector sorts entries into a list for each row, or for each column.
type Collector[T sparse.Float] struct {
	ByColumn bool
	// Base is the first index as the file counts, for messages.
	Base int
	// Shift is taken from every index when the lists are made.
	Shift int

	// Lists and Width are the least sizes that hold the entries so far.
	Lists, Width int
	Entries      int

	chunks []*Chunk[T] // with Row as the list, whichever way they go
}

// Add takes over a chunk.
func (c *Collector[T]) Add(chunk *Chunk[T]) (err error) {
	if c.take(chunk); c.overfull(chunk) {
		_, err = c.Compress(0, c.Lists)
	}
	// Each entry is held in its chunk, and again in its list.
	return cmp.Or(err, memory.CheckFits(int64(c.Entries)*int64(12+2*raw.Size[T]())+8*int64(c.Lists)))
}

// Measure is Add for a collector that is wanted only for its sizes. It keeps just enough
// entries to name one that is repeated over and over.
func (c *Collector[T]) Measure(chunk *Chunk[T]) (err error) {
	const mostKept = 1 << 18
	if c.take(chunk); c.overfull(chunk) {
		_, err = c.Compress(0, c.Lists)
	}
	if c.Entries > mostKept {
		c.chunks = nil
	}
	return err
}

func (c *Collector[T]) take(chunk *Chunk[T]) {
	if len(chunk.Value) == 0 {
		return
	}
	if chunk.Extent(); c.ByColumn {
		chunk.Row, chunk.Col, chunk.rows, chunk.cols = chunk.Col, chunk.Row, chunk.cols, chunk.rows
	}
	c.chunks = append(c.chunks, chunk)
	c.Lists, c.Width = max(c.Lists, chunk.rows), max(c.Width, chunk.cols)
	c.Entries += len(chunk.Value)
}

// overfull reports that some entry must be wrongly repeated, so there is no need to read on.
func (c *Collector[T]) overfull(last *Chunk[T]) bool {
	return len(last.Value) > 0 && !last.Additive && c.Entries > c.Lists*c.Width
}

// Compress empties the collector into lists first up to end, which must hold
// every entry. It drops zeros, and leaves the batch's Width for the caller.
func (c *Collector[T]) Compress(first, end int) (*sparse.Batch[T], error) {
	defer func() { c.chunks = nil }()
	entries := 0
	for _, chunk := range c.chunks {
		entries += len(chunk.Value)
	}
	lists := end - first
	b := &sparse.Batch[T]{Start: make([]int64, lists+1), Index: hugepage.Make[int32](entries), Value: hugepage.Make[T](entries)}
	if entries == 0 {
		return b, nil
	}

	// The workers' counters in scatter must take less memory than the entries.
	workers := max(1, min(runtime.GOMAXPROCS(0), entries/entriesPerWorker, entries/lists/2))
	if c.inOrder() {
		c.concatenate(b, first)
	} else if err := c.scatter(b, first, workers); err != nil {
		return nil, err
	}
	untidy := make([]bool, workers)
	err := parallel.For(workers, func(w int) error {
		untidy[w] = sortLists(b, w*lists/workers, (w+1)*lists/workers)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if slices.Contains(untidy, true) {
		if err := c.tidy(b, first); err != nil {
			return nil, err
		}
	}
	for k := 0; c.Shift != 0 && k < len(b.Index); k++ {
		b.Index[k] -= int32(c.Shift)
	}
	return b, nil
}

// inOrder reports whether the entries came one list after another.
func (c *Collector[T]) inOrder() bool {
	last := int32(0)
	for _, chunk := range c.chunks {
		for _, list := range chunk.Row {
			if list < last {
				return false
			}
			last = list
		}
	}
	return true
}

func (c *Collector[T]) concatenate(b *sparse.Batch[T], first int) {
	at := 0
	for _, chunk := range c.chunks {
		copy(b.Index[at:], chunk.Col)
		copy(b.Value[at:], chunk.Value)
		for _, list := range chunk.Row {
			at++
			b.Start[int(list)-first+1] = int64(at)
		}
	}
	for i := 1; i < len(b.Start); i++ {
		b.Start[i] = max(b.Start[i], b.Start[i-1]) // for an empty list
	}
}

// scatter is a stable counting sort, in which each worker takes a run of chunks.
func (c *Collector[T]) scatter(b *sparse.Batch[T], first, workers int) error {
	share := func(w int) []*Chunk[T] { return c.chunks[w*len(c.chunks)/workers : (w+1)*len(c.chunks)/workers] }
	next, varied := make([][]int64, workers), make([]bool, workers)
	common := c.chunks[0].Value[0]
	err := parallel.For(workers, func(w int) error {
		counts := make([]int64, len(b.Start)-1)
		for _, chunk := range share(w) {
			for _, list := range chunk.Row {
				counts[int(list)-first]++
			}
			varied[w] = varied[w] || slices.ContainsFunc(chunk.Value, func(x T) bool { return x != common })
		}
		next[w] = counts
		return nil
	})
	if err != nil {
		return err
	}
	at := int64(0)
	for i := range len(b.Start) - 1 {
		for _, counts := range next {
			counts[i], at = at, at+counts[i]
		}
		b.Start[i+1] = at
	}

	// Each entry misses the cache in each array, so a pattern's values are filled in.
	pattern := !slices.Contains(varied, true)
	return parallel.For(workers, func(w int) error {
		for _, chunk := range share(w) {
			place(b, next[w], chunk, first, !pattern)
		}
		if pattern {
			part := b.Value[w*len(b.Value)/workers : (w+1)*len(b.Value)/workers]
			for k := range part {
				part[k] = common
			}
		}
		return nil
	})
}

func place[T sparse.Float](b *sparse.Batch[T], next []int64, chunk *Chunk[T], first int, withValues bool) {
	index, value, cols, values := b.Index, b.Value, chunk.Col[:len(chunk.Row)], chunk.Value[:len(chunk.Row)]
	for k, list := range chunk.Row {
		at := next[int(list)-first]
		next[int(list)-first], index[at] = at+1, cols[k]
		if withValues {
			value[at] = values[k]
		}
	}
}

// sortLists puts lists first up to end in order of index, and reports whether
// they may hold repeats or zeros.
func sortLists[T sparse.Float](b *sparse.Batch[T], first, end int) (untidy bool) {
	type entry struct {
		index int32
		value T
	}
	var entries []entry
	for i := first; i < end; i++ {
		index, value := b.Row(i)
		if ascendingAndNonZero(index, value) {
			continue
		}
		untidy, entries = true, entries[:0]
		for k := range index {
			entries = append(entries, entry{index[k], value[k]})
		}
		slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.index, b.index) })
		for k, e := range entries {
			index[k], value[k] = e.index, e.value
		}
	}
	return untidy
}

func ascendingAndNonZero[T sparse.Float](index []int32, value []T) bool {
	last, value := int32(-1), value[:len(index)]
	for k, at := range index {
		if at <= last || value[k] == 0 {
			return false
		}
		last = at
	}
	return true
}

// tidy sums or refuses the repeats in sorted lists, and drops their zeros.
func (c *Collector[T]) tidy(b *sparse.Batch[T], first int) error {
	var from, to int64
	for i, end := range b.Start[1:] {
		for from < end {
			at, sum := b.Index[from], b.Value[from]
			for from++; from < end && b.Index[from] == at; from++ {
				if !c.chunks[0].Additive {
					return c.repeated(int32(first+i), at)
				}
				if sum += b.Value[from]; !Finite(sum) {
					return fmt.Errorf("the sum of the entries at %s overflows", c.place(int32(first+i), at))
				}
			}
			if sum != 0 {
				b.Index[to], b.Value[to] = at, sum
				to++
			}
		}
		b.Start[i+1] = to
	}
	b.Index, b.Value = b.Index[:to], b.Value[:to]
	return nil
}

func (c *Collector[T]) repeated(list, index int32) error {
	var lines []int
	for _, chunk := range c.chunks {
		for k := range chunk.Row {
			if len(lines) < 2 && chunk.Row[k] == list && chunk.Col[k] == index {
				lines = append(lines, chunk.Line(k))
			}
		}
	}
	const advice = "keep one entry, or add them up first"
	if lines[0] == 0 {
		return fmt.Errorf("%s is repeated; %s", c.place(list, index), advice)
	}
	return Errorf(slices.Max(lines), "%s is repeated from line %d; %s", c.place(list, index), slices.Min(lines), advice)
}

func (c *Collector[T]) place(list, index int32) string {
	if c.ByColumn {
		list, index = index, list
	}
	return fmt.Sprintf("row %d, column %d", int(list)+c.Base, int(index)+c.Base)
}

package matrix

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/millrace-hpc/millrace/sparse"
)

// entriesPerWorker is the least work that is worth a goroutine.
const entriesPerWorker = 1 << 17

// A Collector sorts entries into a list for each row, or for each column.
type Collector[T sparse.Float] struct {
	ByColumn bool
	// Base is the first index as the file counts, for messages.
	Base int

	// Lists and Width are the least sizes that hold the entries so far.
	Lists, Width int
	Entries      int

	chunks []*Chunk[T] // with Row as the list, whichever way they go
}

// Add takes over a chunk.
func (c *Collector[T]) Add(chunk *Chunk[T]) error {
	if len(chunk.Value) == 0 {
		return nil
	}
	if c.ByColumn {
		chunk.Row, chunk.Col = chunk.Col, chunk.Row
	}
	c.chunks = append(c.chunks, chunk)
	c.Lists, c.Width = max(c.Lists, int(slices.Max(chunk.Row))+1), max(c.Width, int(slices.Max(chunk.Col))+1)
	c.Entries += len(chunk.Value)
	if c.Entries > c.Lists*c.Width && !chunk.Additive {
		// Some entry is repeated, so there is no need to read on.
		_, err := c.Compress(0, c.Lists)
		return err
	}
	return nil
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
	b := &sparse.Batch[T]{Start: make([]int64, lists+1), Index: make([]int32, entries), Value: make([]T, entries)}
	if entries == 0 {
		return b, nil
	}

	// This is a stable counting sort, in which each worker takes a run of
	// chunks. The workers' counters take less memory than the entries do.
	workers := max(1, min(runtime.GOMAXPROCS(0), entries/entriesPerWorker, entries/lists/2))
	share := func(w int) []*Chunk[T] { return c.chunks[w*len(c.chunks)/workers : (w+1)*len(c.chunks)/workers] }
	next := make([][]int64, workers)
	inParallel(workers, func(w int) {
		counts := make([]int64, lists)
		for _, chunk := range share(w) {
			for _, list := range chunk.Row {
				counts[int(list)-first]++
			}
		}
		next[w] = counts
	})
	at := int64(0)
	for i := range lists {
		for _, counts := range next {
			counts[i], at = at, at+counts[i]
		}
		b.Start[i+1] = at
	}
	inParallel(workers, func(w int) {
		for _, chunk := range share(w) {
			scatter(b.Index, b.Value, next[w], chunk, first)
		}
	})

	untidy := make([]bool, workers)
	inParallel(workers, func(w int) { untidy[w] = sortLists(b, w*lists/workers, (w+1)*lists/workers) })
	if slices.Contains(untidy, true) {
		return b, c.tidy(b, first)
	}
	return b, nil
}

func inParallel(workers int, work func(w int)) {
	var group sync.WaitGroup
	for w := 1; w < workers; w++ {
		group.Go(func() { work(w) })
	}
	work(0)
	group.Wait()
}

func scatter[T sparse.Float](index []int32, value []T, next []int64, chunk *Chunk[T], first int) {
	cols, values := chunk.Col[:len(chunk.Row)], chunk.Value[:len(chunk.Row)]
	for k, list := range chunk.Row {
		at := &next[int(list)-first]
		index[*at], value[*at] = cols[k], values[k]
		*at++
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

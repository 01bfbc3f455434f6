package matrix

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/millrace-hpc/millrace/internal/memory/hugepage"
	"github.com/millrace-hpc/millrace/sparse"
)

const (
	// runLength is how many entries are sorted in memory at a time.
	runLength = 1 << 18
	// mergeWidth is how many runs are merged at a time.
	mergeWidth = 512
)

// A Spill is a [Collector] for any number of entries, in a few megabytes of memory.
// It is an external merge sort: it writes runs that are each in order of list, and
// merges them into lists in its scratch file. Entries that the scratch can keep never leave memory.
type Spill[T sparse.Float] struct {
	Collector[T]
	Scratch *Scratch
	// Warn, if not nil, is told that no scratch file can be made, and all the entries
	// then stay in memory. Otherwise that is an error.
	Warn func(error)

	runLength int // for tests, or zero
	inMemory  bool
	additive  bool

	file          array[entry[T]] // of runs
	runs          []run
	written       int   // entries
	lastList      int32 // of the last run
	buffer, spare []entry[T]
}

func (s *Spill[T]) limit() int { return cmp.Or(s.runLength, runLength) }

// Add takes over a chunk.
func (s *Spill[T]) Add(ctx context.Context, chunk *Chunk[T]) error {
	s.additive = s.additive || chunk.Additive
	if s.take(chunk); s.overfull(chunk) {
		_, err := s.Finish(ctx, s.Lists)
		return err
	}
	if s.Entries-s.written < s.limit() || s.fitsInMemory(s.Lists) {
		return nil
	}
	return s.flush()
}

func (s *Spill[T]) fitsInMemory(lists int) bool {
	return len(s.runs) == 0 && s.Scratch.held+s.Entries+lists <= max(s.Scratch.Keep, s.limit())
}

// flush writes the entries that are in memory as runs.
func (s *Spill[T]) flush() (err error) {
	if s.file.scratchFile == nil && !s.inMemory {
		if s.file.scratchFile, err = s.Scratch.create(); err != nil && s.Warn != nil {
			s.Warn(fmt.Errorf("it is held in memory, for want of %w", err))
			s.inMemory, err = true, nil
		}
	}
	if s.inMemory {
		return nil
	}
	for s.written = s.Entries; len(s.chunks) > 0 && err == nil; {
		for s.buffer = s.buffer[:0]; len(s.chunks) > 0 && len(s.buffer) < s.limit(); s.chunks = slices.Delete(s.chunks, 0, 1) {
			s.buffer = appendEntries(slices.Grow(s.buffer, max(len(s.chunks[0].Value), s.limit()-len(s.buffer))), s.chunks[0])
		}
		s.buffer, s.spare = sortByList(s.buffer, slices.Grow(s.spare[:0], len(s.buffer))[:len(s.buffer)])
		err = s.writeRun(s.buffer)
	}
	return err
}

// writeRun lengthens the last run if it can, so a file that is in order is one run.
func (s *Spill[T]) writeRun(entries []entry[T]) error {
	size := sizeOf[entry[T]]()
	at := s.file.reserve(int64(len(entries))*size) / size
	if len(s.runs) == 0 || entries[0].list < s.lastList {
		s.runs = append(s.runs, run{first: at})
	}
	s.runs[len(s.runs)-1].end, s.lastList = at+int64(len(entries)), entries[len(entries)-1].list
	return s.file.write(at, entries)
}

// InMemory reports whether Finish has kept the lists in memory.
func (s *Spill[T]) InMemory() bool { return s.inMemory }

// Discard deletes the runs. The lists that Finish gave outlast it.
func (s *Spill[T]) Discard() { s.file.close() }

// Finish follows the last Add. It checks and sorts so many lists, as [Collector.Compress]
// would, and returns a function that gives a range of them. That may be called from
// several goroutines at once, until the scratch is closed.
func (s *Spill[T]) Finish(ctx context.Context, lists int) (slice func(first, end int) (*sparse.Batch[T], error), err error) {
	if s.fitsInMemory(lists) {
		s.Scratch.held += s.Entries + lists
		s.inMemory = true
	}
	if err := s.flush(); err != nil {
		return nil, err
	}
	if s.inMemory {
		all, err := s.Compress(0, lists)
		return all.Slice, err
	}

	if s.Scratch.lists == nil {
		if s.Scratch.lists, err = s.Scratch.create(); err != nil {
			return nil, err
		}
	}
	f := s.Scratch.lists
	stored := &storedLists[T]{ends: newArray[int64](f, s.Lists), index: newArray[int32](f, s.Entries), value: newArray[T](f, s.Entries)}
	var band Chunk[T]
	return stored.slice, s.mergeRuns(func(entries []entry[T]) error {
		b, err := s.compress(&band, entries, false)
		if err != nil {
			_, err = s.compress(&band, entries, true)
		}
		if err := cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
		return stored.append(int(entries[0].list), b)
	})
}

// mergeRuns merges runs into longer ones until they are few, and then hands all entries to emit.
func (s *Spill[T]) mergeRuns(emit func([]entry[T]) error) error {
	if len(s.runs) == 0 {
		return nil
	}
	s.spare, s.buffer = nil, slices.Grow(s.buffer[:0], mergeWidth)
	buffer, band := s.buffer[:cap(s.buffer)], s.limit()/8+1
	for len(s.runs) > mergeWidth {
		from, runs := s.file, s.runs
		longer, err := s.Scratch.create()
		if err != nil {
			return err
		}
		s.file.scratchFile, s.runs = longer, nil
		for ; len(runs) > 0 && err == nil; runs = runs[min(mergeWidth, len(runs)):] {
			err = merge(from, runs[:min(mergeWidth, len(runs))], buffer, band, s.writeRun)
		}
		if from.close(); err != nil {
			return err
		}
	}
	return merge(s.file, s.runs, buffer, band, emit)
}

// compress turns whole lists into a batch, by way of a chunk that it reuses. Their
// lines are slow to record, and needed only for an error's message.
func (s *Spill[T]) compress(band *Chunk[T], entries []entry[T], withLines bool) (*sparse.Batch[T], error) {
	n := len(entries)
	*band = Chunk[T]{Additive: s.additive, Row: slices.Grow(band.Row[:0], n)[:n], Col: slices.Grow(band.Col[:0], n)[:n], Value: slices.Grow(band.Value[:0], n)[:n]}
	for k, e := range entries {
		band.Row[k], band.Col[k], band.Value[k] = e.list, e.index, e.value
		if withLines {
			band.marks = append(band.marks, mark{k, int(e.line)})
		}
	}
	c := Collector[T]{ByColumn: s.ByColumn, Base: s.Base, Shift: s.Shift, chunks: []*Chunk[T]{band}}
	return c.Compress(int(entries[0].list), int(entries[n-1].list)+1)
}

// storedLists are lists in a scratch file. Any after the last are empty.
type storedLists[T sparse.Float] struct {
	ends  array[int64] // how many entries are in each list and those before it
	index array[int32]
	value array[T]

	lists   int
	entries int64
}

// append stores a batch as the lists from first on, and uses up its offsets.
func (l *storedLists[T]) append(first int, b *sparse.Batch[T]) error {
	for l.lists < first {
		empty := slices.Repeat([]int64{l.entries}, min(first-l.lists, runLength))
		if err := l.ends.write(int64(l.lists), empty); err != nil {
			return err
		}
		l.lists += len(empty)
	}
	ends := b.Start[1:]
	for i := range ends {
		ends[i] += l.entries
	}
	err := cmp.Or(l.ends.write(int64(first), ends), l.index.write(l.entries, b.Index), l.value.write(l.entries, b.Value))
	l.lists, l.entries = first+len(ends), ends[len(ends)-1]
	return err
}

func (l *storedLists[T]) slice(first, end int) (*sparse.Batch[T], error) {
	start := slices.Repeat([]int64{l.entries}, end-first+1)
	known, at := start[:max(min(end, l.lists)-first+1, 0)], int64(first-1)
	if first == 0 {
		start[0], known, at = 0, known[1:], 0
	}
	if err := l.ends.read(at, known); err != nil {
		return nil, err
	}
	lo, n := start[0], int(start[end-first]-start[0])
	b := &sparse.Batch[T]{Start: FromZero(start), Index: hugepage.Make[int32](n), Value: hugepage.Make[T](n)}
	return b, cmp.Or(l.index.read(lo, b.Index), l.value.read(lo, b.Value))
}

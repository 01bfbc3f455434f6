package matrix

import (
	"errors"
	"io"
	"os"
	"slices"

	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/sparse"
)

// A Spill is a [Collector] for more entries than fit in memory. It sorts them
// in runs, which it keeps in a file and merges a range of lists at a time.
type Spill[T sparse.Float] struct {
	*Collector[T]
	File *os.File
	// RunLength is how many entries are held in memory.
	RunLength int

	runs     []run
	additive bool
	spilled  int   // entries
	size     int64 // of the file
}

// A run is lists first up to end, whose arrays lie at offsets in the file.
type run struct {
	first, end          int
	start, index, value int64
}

// Add takes over a chunk.
func (s *Spill[T]) Add(chunk *Chunk[T]) error {
	s.additive = chunk.Additive
	// A run stores an offset for every list in its range, so one huge index must not
	// cause a run to be written.
	if err := s.Collector.Add(chunk); err != nil || s.Entries-s.spilled < max(s.RunLength, s.Lists/8) {
		return err
	}
	return s.Flush()
}

// Flush writes out the entries held in memory. It follows the last Add.
func (s *Spill[T]) Flush() error {
	if len(s.chunks) == 0 {
		return nil
	}
	r := run{first: s.Lists}
	for _, chunk := range s.chunks {
		r.first, r.end = min(r.first, int(slices.Min(chunk.Row))), max(r.end, chunk.rows)
	}
	b, err := s.Compress(r.first, r.end)
	if err != nil {
		return err
	}
	// Other spills may share the file, one after another.
	if s.size, err = s.File.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	write := func(data []byte) int64 {
		_, failure := s.File.Write(data)
		err, s.size = errors.Join(err, failure), s.size+int64(len(data))
		return s.size - int64(len(data))
	}
	r.start, r.index, r.value = write(raw.Bytes(b.Start)), write(raw.Bytes(b.Index)), write(raw.Bytes(b.Value))
	s.runs, s.spilled = append(s.runs, r), s.Entries
	return err
}

// Merge returns lists first up to end, as [Collector.Compress] would.
func (s *Spill[T]) Merge(first, end int) (*sparse.Batch[T], error) {
	merged := Collector[T]{ByColumn: s.ByColumn, Base: s.Base}
	for _, r := range s.runs {
		lo, hi := max(first, r.first), min(end, r.end)
		if lo >= hi {
			continue
		}
		start, err := readArray[int64](s.File, r.start, int64(lo-r.first), int64(hi-r.first+1))
		if err != nil {
			return nil, err
		}
		chunk := &Chunk[T]{Additive: s.additive, Row: make([]int32, 0, start[hi-lo]-start[0])}
		for i := range hi - lo {
			for range start[i+1] - start[i] {
				chunk.Row = append(chunk.Row, int32(lo+i))
			}
		}
		if chunk.Col, err = readArray[int32](s.File, r.index, start[0], start[hi-lo]); err != nil {
			return nil, err
		}
		if chunk.Value, err = readArray[T](s.File, r.value, start[0], start[hi-lo]); err != nil {
			return nil, err
		}
		merged.chunks = append(merged.chunks, chunk)
	}
	return merged.Compress(first, end)
}

// readArray returns elements first up to end of the array at an offset.
func readArray[E raw.Number](f *os.File, offset, first, end int64) ([]E, error) {
	elements := make([]E, end-first)
	_, err := f.ReadAt(raw.Bytes(elements), offset+first*int64(raw.Size[E]()))
	return elements, err
}

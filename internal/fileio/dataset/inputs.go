// Package dataset reads a network's inputs from files. Each file is a shard, whose rows follow
// those of the last. A shard is parsed once, or if its format allows, read in place a slice at a time.
// Either way all rows are checked before any is given out.
package dataset

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/millrace-hpc/millrace/internal/argument"
	"github.com/millrace-hpc/millrace/internal/fileio/infile"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/overwrite"
	"github.com/millrace-hpc/millrace/internal/fileio/text"
	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/internal/raw"
	"github.com/millrace-hpc/millrace/internal/source"
	"github.com/millrace-hpc/millrace/sparse"
)

// Inputs are [sparse.Inputs] from files, all of which have been checked.
type Inputs[T sparse.Float] struct {
	// Use names the files, which are claimed until Close.
	Use *overwrite.Use

	shards      []*shard[T]
	rows, width int
	scratch     matrix.Scratch
	kept        matrix.Kept
	unclaim     func()
	closed      atomic.Bool
}

// UseOf describes inputs at some paths for package overwrite.
func UseOf(paths []string) *overwrite.Use {
	use := overwrite.Reading("the input", paths...)
	use.Shards = true
	return use
}

// Open opens files, and folders of shards, for a network that takes width, or for none if that
// is 0. It makes any scratch files in folder, or in the temporary one if that is empty.
func Open[T sparse.Float](ctx context.Context, paths []string, width int, o *matrix.Options, folder string) (*Inputs[T], error) {
	if err := checkInputArguments(paths, width, o); err != nil {
		return nil, err
	}
	shards, err := listShards(paths, o.Warning)
	if err != nil {
		return nil, err
	}
	in := &Inputs[T]{Use: UseOf(paths), scratch: matrix.Scratch{Folder: folder, Keep: keptEntries[T]()}, kept: matrix.Kept{Folder: folder}}
	return in.finishOpening(in.openEach(shards, width, o, func(r *shardReader[T]) error { return r.open(ctx, &in.scratch) }))
}

// finishOpening claims the files, or releases them if opening ended in an error.
func (in *Inputs[T]) finishOpening(err error) (*Inputs[T], error) {
	if err != nil {
		_ = in.release() // it could only repeat that a file changed
		return nil, err
	}
	in.unclaim = overwrite.ClaimRead(in, in.Use)
	return in, nil
}

// keptEntries returns how long parsed inputs may be and stay in memory. Sorting them
// through a scratch file takes about half as long again, and each batch must be read back.
func keptEntries[T sparse.Float]() int {
	entries := 7 << 20
	// Each is held as it was read, and again in its row.
	for entries > 0 && memory.TooMuchToCache(int64(entries*(12+2*raw.Size[T]()))) {
		entries /= 2
	}
	return entries
}

func checkInputArguments(paths []string, width int, o *matrix.Options) error {
	if width < 0 || width > sparse.MaxWidth {
		return fmt.Errorf("a width of %d is outside 0..%d", width, sparse.MaxWidth)
	}
	if len(paths) == 0 {
		return errors.New("no inputs were named")
	}
	return o.CheckFeatures(width)
}

// OpenOutput opens a matrix to compare with the output of a network, such as one
// from --output or from Python. It has the shape that the file states.
// Triplets state none, and are taken to be rows × width.
func OpenOutput(path string, rows, width int) (*Inputs[float64], error) {
	if rows < 0 || rows > maxRows || width < 1 || width > sparse.MaxWidth {
		return nil, infile.Wrap(path, fmt.Errorf("%d × %d is no shape", rows, width))
	}
	in := &Inputs[float64]{Use: overwrite.Reading("the expected output", path)}
	return in.finishOpening(in.openEach([]string{path}, width, &matrix.Options{SkipEmptyRows: true}, func(r *shardReader[float64]) error {
		r.asStated, r.hints.Labelled, r.hints.Checked = true, false, true
		r.widest, r.leastRows = widestOfAll, rows
		return r.open(context.Background(), &in.scratch)
	}))
}

// Dims returns the number of rows and their width.
func (in *Inputs[T]) Dims() (rows, width int) { return in.rows, in.width }

// Slice returns rows first up to end. It joins them in a copy only if they lie in several shards.
func (in *Inputs[T]) Slice(first, end int) (*sparse.Batch[T], error) {
	if in.closed.Load() {
		return nil, infile.Wrap(in.shards[0].path, os.ErrClosed)
	}
	if err := argument.Range("rows", first, end, in.rows); err != nil {
		return nil, infile.Wrap(in.shards[0].path, err)
	}
	all := &sparse.Batch[T]{Width: in.width, Start: []int64{0}}
	at := sort.Search(len(in.shards)-1, func(i int) bool { return in.shards[i+1].first > first })
	for i, s := range in.shards[at:] {
		lo, hi := max(first-s.first, 0), min(end-s.first, s.rows)
		if i > 0 && s.first >= end {
			break
		}
		b, err := s.slice(lo, hi)
		if err != nil {
			return nil, infile.Wrap(s.path, err)
		}
		if b.Width = in.width; hi-lo == end-first {
			return b, nil
		}
		for row := range hi - lo {
			index, value := b.Row(row)
			all.Index, all.Value = append(all.Index, index...), append(all.Value, value...)
			all.Start = append(all.Start, int64(len(all.Index)))
		}
	}
	return all, nil
}

// Source describes the inputs to a pipeline.
func (in *Inputs[T]) Source() source.Inputs[T] {
	return source.Inputs[T]{Self: in, Held: func() *sparse.Batch[T] {
		if !in.shards[0].held {
			return nil
		}
		rows, _ := in.Slice(0, in.shards[0].rows) // the run would meet the same error
		return rows
	}}
}

// Kept returns the cells of the columns that the options keep. They can be read until Close.
func (in *Inputs[T]) Kept() *matrix.Kept { return &in.kept }

// ExactWidth reports whether some file stated the width, which is otherwise only the greatest index.
func (in *Inputs[T]) ExactWidth() bool {
	return slices.ContainsFunc(in.shards, func(s *shard[T]) bool { return s.exact })
}

// RefuseTable refuses triplets that could as well be a table. It is for inputs that were
// opened for no network, whose width would have told them apart.
func (in *Inputs[T]) RefuseTable() error {
	if at := slices.IndexFunc(in.shards, func(s *shard[T]) bool { return s.mayBeTable }); at >= 0 && in.width <= 3 {
		return infile.Wrap(in.shards[at].path, text.ErrTableOrTriplets)
	}
	return nil
}

// Close releases the files, and fails if one that is read in place has changed.
func (in *Inputs[T]) Close() error {
	in.closed.Store(true)
	in.unclaim()
	return in.release()
}

package files

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sort"

	"github.com/millrace-hpc/millrace/internal/layername"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files/internal/matrix"
)

// listShards replaces each folder among some paths with its shards, in order.
func listShards(paths []string, warn func(error)) ([]string, error) {
	var all []string
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() || path == standardStream {
			all = append(all, path)
			continue
		}
		names, err := newFolder(path).list()
		if err == nil {
			names, err = layername.Shards(names, func(warning error) { warn(inFile(path, warning)) })
		}
		if err != nil {
			return nil, inFile(path, err)
		}
		for _, name := range names {
			all = append(all, within(path, name))
		}
	}
	return all, nil
}

// A shard is one file of inputs.
type shard[T sparse.Float] struct {
	path        string
	first       int // its first row among those of all shards
	rows, width int
	slice       func(first, end int) (*sparse.Batch[T], error)
	release     func() error

	labels   matrix.Labels
	features []string
	stated   bool // the file states its shape
	dense    bool // and has a place for every value, so that its width is no guess
}

// read opens the shards at some paths, one after another.
func (in *Inputs[T]) read(ctx context.Context, paths []string, width int, o *Options) error {
	return in.openEach(paths, width, o, func(r *shardReader[T]) error { return r.open(ctx, in.scratch) })
}

// openEach has open fill in the shard of each path, and joins it to those before.
func (in *Inputs[T]) openEach(paths []string, width int, o *Options, open func(*shardReader[T]) error) error {
	each := *o
	if len(paths) > 1 {
		each.Rows = 0
	}
	for _, path := range paths {
		r := newShardReader[T](path, width, &each)
		err := open(r)
		in.shards = append(in.shards, r.shard)
		if err == nil {
			err = in.join(r.shard, o)
		}
		if err != nil {
			return inFile(path, err)
		}
	}
	if o.Rows > 0 && in.rows != o.Rows {
		return fmt.Errorf("the %d shards have %d rows, but --rows is %d", len(paths), in.rows, o.Rows)
	}
	return nil
}

// join puts a shard's rows after those of the others, if it is like them.
func (in *Inputs[T]) join(s *shard[T], o *Options) error {
	first := in.shards[0]
	switch other := quote.Name(first.path); {
	case s.dense && first.dense && s.width != first.width:
		return fmt.Errorf("the inputs are %d wide, but those of %s are %d", s.width, other, first.width)
	case s.features != nil && first.features != nil && !slices.Equal(s.features, first.features):
		return fmt.Errorf("the header names other columns than that of %s, or has them in another order", other)
	case s.rows > 0 && first.rows > 0 && s.labels.None() != first.labels.None():
		return fmt.Errorf("either it or %s has labels, and the other has none", other)
	case in.rows+s.rows > maxRows:
		return fmt.Errorf("the shards have more than the limit of %d rows", maxRows)
	}
	if !s.stated && in.rows > 1 && s.rows > in.rows {
		if b, err := s.slice(0, in.rows-1); err == nil && b.Start[0] == b.Start[in.rows-1] {
			o.warn(inFile(s.path, errors.New("its first rows are all zero; each shard counts its rows from its own start, so join the parts of one triplet file with cat")))
		}
	}
	s.first, in.rows, in.width = in.rows, in.rows+s.rows, max(in.width, s.width)
	return nil
}

// slice copies rows only if they lie in several shards.
func (in *Inputs[T]) slice(first, end int) (*sparse.Batch[T], error) {
	if first < 0 || first > end || end > in.rows {
		return nil, inFile(in.shards[0].path, fmt.Errorf("rows %d up to %d are no range within %d rows", first, end, in.rows))
	}
	all := &sparse.Batch[T]{Start: []int64{0}}
	at := sort.Search(len(in.shards)-1, func(i int) bool { return in.shards[i+1].first > first })
	for i, s := range in.shards[at:] {
		lo, hi := max(first-s.first, 0), min(end-s.first, s.rows)
		if i > 0 && s.first >= end {
			break
		}
		b, err := s.slice(lo, hi)
		if err != nil || hi-lo == end-first {
			return b, inFile(s.path, err)
		}
		for row := range hi - lo {
			index, value := b.Row(row)
			all.Index, all.Value = append(all.Index, index...), append(all.Value, value...)
			all.Start = append(all.Start, int64(len(all.Index)))
		}
	}
	return all, nil
}

func (in *Inputs[T]) release() (err error) {
	in.scratch.Close()
	for _, s := range in.shards {
		err = errors.Join(err, inFile(s.path, s.release()))
	}
	return err
}

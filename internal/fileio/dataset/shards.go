package dataset

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/millrace-hpc/millrace/internal/fileio/infile"
	"github.com/millrace-hpc/millrace/internal/fileio/layername"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/fileio/stamp"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/sparse"
)

// listShards replaces each folder among some paths with its shards, in order.
func listShards(paths []string, warn func(error)) ([]string, error) {
	var all []string
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() || path == infile.Standard {
			all = append(all, path)
			continue
		}
		names, err := infile.List(path)
		if err == nil {
			names, err = layername.Shards(names, func(warning error) { warn(infile.Wrap(path, warning)) })
		}
		if err != nil {
			return nil, infile.Wrap(path, err)
		}
		for _, name := range names {
			all = append(all, infile.Within(path, name))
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
	held        bool // its slices share arrays in memory
	// These are nil for rows that have been parsed.
	file    *stamp.File
	inPlace inPlaceRows[T]

	labels    matrix.Labels
	labelSets bool
	heading   matrix.Heading
	table     bool
	stated    bool // the file states its shape
	dense     bool // and has a place for every value
	exact     bool // its width is stated too, and is not merely its greatest index
	// These are as in [matrix.Request].
	emptyRow   int
	mayBeTable bool
}

// openEach has open fill in the shard of each path, and joins it to those before.
func (in *Inputs[T]) openEach(paths []string, width int, o *matrix.Options, open func(*shardReader[T]) error) error {
	each := *o
	if len(paths) > 1 {
		each.Rows = 0
	}
	for i, path := range paths {
		r := newShardReader[T](path, width, &each)
		r.kept = &in.kept
		if i > 0 && i == len(paths)-1 && !slices.ContainsFunc(in.shards, func(s *shard[T]) bool { return !s.stated }) {
			r.leastRows = o.Rows - in.rows
		}
		err := open(r)
		in.shards = append(in.shards, r.shard)
		if err == nil {
			err = in.join(r.shard)
		}
		if err != nil {
			return infile.Wrap(path, err)
		}
	}
	return in.checkRows(o.Rows)
}

// checkRows makes sure that no shard has lost rows, which would move those of the next up.
// total is the number of rows in all, or 0 if that is not known.
func (in *Inputs[T]) checkRows(total int) error {
	uncounted := slices.IndexFunc(in.shards, func(s *shard[T]) bool { return !s.stated && s.rows > 0 }) // the first shard of triplets
	if total == in.rows || total == 0 && (uncounted < 0 || len(in.shards) == 1) {
		return nil
	}
	const otherwise = "convert each to a format that counts its rows, such as .mtx, or if all number their rows as one file would, join them with cat"
	switch {
	case uncounted < 0:
		return fmt.Errorf("the %d shards have %d rows, but Options.Rows is %d", len(in.shards), in.rows, total)
	case total > 0:
		return fmt.Errorf("the %d shards show %d rows, but Options.Rows is %d, and triplets can't show that their last rows are all zero; %s",
			len(in.shards), in.rows, total, otherwise)
	}
	return infile.Wrap(in.shards[uncounted].path, matrix.Ambiguousf("a shard of triplets can't show that its last rows are all zero, which would move those of the next up; "+
		"if the shards have %d rows in all, set Options.Rows to %[1]d; otherwise %s", in.rows, otherwise))
}

// join puts a shard's rows after those of the others, if it is like them.
func (in *Inputs[T]) join(s *shard[T]) error {
	// first returns the first shard of some kind, which is s if there is none before it.
	first := func(is func(*shard[T]) bool) *shard[T] { return in.shards[slices.IndexFunc(in.shards, is)] }
	if s.dense {
		if other := first(func(s *shard[T]) bool { return s.dense }); s.width != other.width {
			return fmt.Errorf("the inputs are %d wide, but those of %s are %d", s.width, quote.Name(other.path), other.width)
		}
	}
	if err := in.joinHeading(s); err != nil {
		return err
	}
	if s.rows > 0 {
		if other := first(func(s *shard[T]) bool { return s.rows > 0 }); s.labels.None() != other.labels.None() {
			return fmt.Errorf("either it or %s has labels, and the other has none", quote.Name(other.path))
		}
		if other := first(func(other *shard[T]) bool { return other.emptyRow > 0 || other == s }); other != s {
			return infile.Wrap(other.path, matrix.EmptyRowError(other.emptyRow))
		}
	}
	if in.rows+s.rows > maxRows {
		return fmt.Errorf("the shards have more than the limit of %d rows", maxRows)
	}
	s.first, in.rows, in.width = in.rows, in.rows+s.rows, max(in.width, s.width)
	return nil
}

// joinHeading makes sure that a shard's columns mean what those of the others do.
func (in *Inputs[T]) joinHeading(s *shard[T]) error {
	if len(in.shards) == 1 {
		in.kept.Names = s.heading.Kept
	}
	if s.heading.Features != nil {
		other := in.shards[slices.IndexFunc(in.shards, func(s *shard[T]) bool { return s.heading.Features != nil })]
		if !slices.Equal(s.heading.Features, other.heading.Features) || !slices.Equal(s.heading.Kept, other.heading.Kept) {
			return fmt.Errorf("the header names other columns than that of %s, or has them in another order; to match them by name, list the features in Options.Columns",
				quote.Name(other.path))
		}
		s.heading.Features = other.heading.Features // one copy is enough
	}
	clashes := func(a, b *shard[T]) bool { return a.heading.Rearranged && b.heading.Features == nil }
	if at := slices.IndexFunc(in.shards, func(other *shard[T]) bool { return clashes(s, other) || clashes(other, s) }); at >= 0 {
		return fmt.Errorf("either it or %s has the features in another order than the network's, and the other has no header to show its order; give every shard a header",
			quote.Name(in.shards[at].path))
	}
	return nil
}

func (in *Inputs[T]) release() (err error) {
	in.kept.Close()
	in.scratch.Close()
	for _, s := range in.shards {
		if s.file == nil {
			continue
		}
		changed := s.file.Verdict(nil)
		if !errors.Is(s.file.Close(), os.ErrClosed) { // only the first call reports a change
			err = errors.Join(err, infile.Wrap(s.path, changed))
		}
	}
	return err
}

package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/millrace-hpc/millrace/internal/fileio/infile"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/sparse"
)

const (
	maxRows = matrix.MaxSide
	// maxEmptyRows is how many more rows than entries a file may claim. An
	// empty row costs a sparse file nothing, and costs its reader memory.
	maxEmptyRows = 1 << 24
)

var widestOfAll = matrix.Bound{Size: sparse.MaxWidth, Reason: fmt.Sprint("the limit is ", sparse.MaxWidth)}

// A shardReader fills in a shard.
type shardReader[T sparse.Float] struct {
	*shard[T]
	options *matrix.Options
	hints   matrix.Hints
	widest  matrix.Bound
	// asStated takes whatever shape the file states, for the caller to judge.
	asStated bool
	// leastRows adds the last rows of zeros, which triplets cannot show.
	leastRows int
	// kept is that of all shards.
	kept *matrix.Kept
}

func newShardReader[T sparse.Float](path string, width int, o *matrix.Options) *shardReader[T] {
	r := &shardReader[T]{shard: &shard[T]{path: path}, options: o, hints: o.InputHints(width), widest: widestOfAll}
	if r.width = o.Width(width); width > 0 {
		r.widest = matrix.Bound{Size: width, Reason: fmt.Sprint("the network takes ", width)}
	} else if o.Neurons > 0 {
		r.widest = matrix.Bound{Size: o.Neurons, Reason: fmt.Sprint("Options.Neurons is ", o.Neurons)}
	} else if r.width > 0 {
		r.widest = matrix.Bound{Size: r.width, Reason: fmt.Sprintf("there are %d features", r.width)}
	}
	return r
}

// open keeps what it parses in the scratch.
func (r *shardReader[T]) open(ctx context.Context, scratch *matrix.Scratch) error {
	s, err := infile.Open(r.path)
	if err != nil {
		return err
	}
	defer s.Close()
	if s.Format == infile.Safetensors {
		err = r.openPacked(s, true)
	} else {
		err = s.Stored.Verdict(r.readMatrix(ctx, s, scratch))
	}
	if err == nil && !r.table {
		err = r.options.NeedsTable()
	}
	if err == nil && r.options.LabelColumn != "" && r.labels.None() && (!r.table || r.rows > 0) {
		err = errors.New("Options.LabelColumn names a column of a table, and this file is no table")
	}
	return err
}

func (r *shardReader[T]) warn(warning error) { r.options.Warning(infile.Wrap(r.path, warning)) }

// state takes the shape that the file states.
func (r *shardReader[T]) state(rows, width int) error {
	switch {
	case width == 0:
		return errors.New("the inputs have no columns")
	case r.asStated && width <= sparse.MaxWidth:
		r.width = width
	case width > r.widest.Size:
		return fmt.Errorf("the inputs are %d wide, but %s%s", width, r.widest.Reason, r.remedy(rows, width))
	case r.options.Rows > 0 && rows != r.options.Rows:
		return fmt.Errorf("the file says that it has %d rows, but Options.Rows is %d", rows, r.options.Rows)
	}
	r.rows, r.width, r.stated = rows, cmp.Or(r.width, width), true
	return nil
}

// remedy says how to mend a matrix whose shape shows a mistake, or is empty.
func (r *shardReader[T]) remedy(rows, width int) string {
	switch r.width {
	case rows:
		return "; they seem to be one a column, so save their transpose, or make it with millrace convert --input FILE --transpose --out NEW.npy"
	case rows * width:
		return "; they seem to be one input, so save it as one row, with a.reshape(1, -1)"
	}
	return ""
}

// stateExactly is state for a file that has no further columns. It refuses a narrow
// matrix, since nothing shows that the columns it lacks are the last.
func (r *shardReader[T]) stateExactly(rows, width int, flattened bool) error {
	switch {
	case r.asStated || width == 0 || width >= r.width || r.options.Pad && !flattened:
		return r.state(rows, width)
	case flattened:
		return fmt.Errorf("each input has %d values, but %s", width, r.widest.Reason)
	}
	return matrix.Ambiguousf("the inputs are %d × %d, but %s%s; if they lack only the last columns, and those are zero, set Options.Pad",
		rows, width, r.widest.Reason, r.remedy(rows, width))
}

func scale[T sparse.Float](values []T, by float64) error {
	for k, x := range values {
		if values[k] = T(float64(x) * by); !matrix.Finite(values[k]) && matrix.Finite(x) { // a missing value stays so
			return fmt.Errorf("%v times Options.InputScale %s", x, matrix.NotFinite(float64(x)*by))
		}
	}
	return nil
}

func (r *shardReader[T]) readMatrix(ctx context.Context, s *infile.Source, scratch *matrix.Scratch) (err error) {
	o := r.options
	entries := &matrix.Spill[T]{Collector: matrix.Collector[T]{ByColumn: o.Transpose, Base: o.Base()}, Scratch: scratch, Warn: r.warn}
	defer entries.Discard()
	req := &matrix.Request[T]{Hints: r.hints, Warn: r.warn, Kept: r.kept}
	req.Add = func(c *matrix.Chunk[T]) error {
		if o.InputScale != 0 {
			if err := scale(c.Value, o.InputScale); err != nil {
				return err
			}
		}
		return entries.Add(ctx, c)
	}
	req.Shape = func(rows, cols int) error {
		entries.Base = 1
		rows, cols = matrix.Oriented(o, rows, cols)
		return r.stateExactly(rows, cols, req.Flattened || req.Format == matrix.Table)
	}
	longest := matrix.Bound{Size: maxRows, Reason: "the limit"}
	if o.Rows > 0 {
		longest = matrix.Bound{Size: o.Rows, Reason: fmt.Sprint("Options.Rows is ", o.Rows)}
	}
	req.Rows, req.Cols = matrix.Oriented(o, longest, r.widest)
	if err := infile.ReadMatrix(ctx, s, req); err != nil {
		return err
	}
	r.table = req.Format == matrix.Table
	r.dense = s.Format == infile.NPY || s.Format == infile.IDX || r.table
	r.exact = r.stated && req.Format != matrix.SVMLight
	entries.Shift, r.emptyRow, r.mayBeTable = req.Shift, req.EmptyRow, req.MayBeTable
	if !o.Transpose {
		r.labels, r.labelSets, r.heading = req.Labels, req.LabelSets, req.Heading
	}

	if !r.stated {
		r.rows = cmp.Or(o.Rows, entries.Lists)
		if entries.Entries == 0 {
			r.warn(errors.New("the file holds no entries"))
		} else if r.width == 0 {
			r.warn(fmt.Errorf("triplets state no width, and the greatest column is %d; for a network that takes more, set Options.Neurons", entries.Width))
		}
		r.width = max(r.width, entries.Width, 1)
	}
	if !r.dense && o.Rows == 0 && r.rows > entries.Entries+maxEmptyRows {
		return fmt.Errorf("%d rows with only %d entries is over the limit of %d empty rows; if that is right, set Options.Rows to %[1]d",
			r.rows, entries.Entries, maxEmptyRows)
	}
	if !r.stated {
		r.rows = max(r.rows, r.leastRows)
	}
	r.slice, err = entries.Finish(ctx, r.rows)
	r.held = entries.InMemory()
	return err
}

// Package parquet reads a Parquet file as a table, a few pages at a time.
//
// Only the columns that are needed are read. Their pages are measured first, and as many columns
// are read side by side as fit in memory. The rest follow in further passes over the row group.
package parquet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	pq "github.com/parquet-go/parquet-go"

	"github.com/millrace-hpc/millrace/internal/fileio/compressed"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/sparse"
)

const (
	// Magic opens a file: its signature, and the first byte of a page's header or of the footer.
	Magic = "PAR1\x15"
	// batchCells is about how many cells are decoded at a time.
	batchCells = 1 << 15
	// passBytes is how much the pages of one pass may take, unless memory is short.
	passBytes = 256 << 20
)

// Read reads the table in a file.
func Read[T sparse.Float](ctx context.Context, r io.ReaderAt, size int64, req *matrix.Request[T]) error {
	budget := int64(passBytes)
	for budget > 0 && memory.TooMuchToCache(budget) {
		budget /= 2
	}
	return guard(func() error { return read(ctx, r, size, req, budget) })
}

// HasLabels reports whether [Read] would find labels in a file.
func HasLabels(r io.ReaderAt, size int64, hints matrix.Hints) (has bool) {
	_ = guard(func() error { // Read will report it
		t, err := open(r, size, hints)
		has = err == nil && t.Label >= 0
		return err
	})
	return has
}

// guard is needed because the decoder panics on some damaged files.
func guard(read func() error) error {
	err := panics.Catch(read)
	if failure, ok := errors.AsType[*panics.Error](err); ok {
		return damaged(fmt.Errorf("%v", failure.Value))
	}
	return err
}

// damaged quotes the decoder's error, which may hold names from the file.
func damaged(err error) error {
	return fmt.Errorf("the Parquet file is damaged or cut short: %.200q", err.Error())
}

// read takes about budget bytes for the pages of features, or what one column needs if that is more.
func read[T sparse.Float](ctx context.Context, r io.ReaderAt, size int64, req *matrix.Request[T], budget int64) error {
	t, err := open(r, size, req.Hints)
	if err != nil {
		return err
	}
	if err := t.CheckWidth(req.Cols); err != nil {
		return err
	}
	if err := t.Doubt(); err != nil {
		return err
	}
	texts, features, err := t.neededColumns()
	if err != nil {
		return err
	}
	rows := t.file.NumRows()
	switch {
	case rows > int64(req.Rows.Size):
		return fmt.Errorf("the file has more than %d rows (%s)", req.Rows.Size, req.Rows.Reason)
	case !compressed.Plausible(uint64(rows)*uint64(len(features)), uint64(size)):
		return fmt.Errorf("%d rows of %d features is over the limit for a file of %d bytes; if that is right, divide the rows among several files", rows, len(features), size)
	}
	req.Format, req.Heading = matrix.Table, t.Describe()
	if err := req.State(int(rows), t.Width()); err != nil {
		return err
	}
	first := 0
	for g, group := range t.file.RowGroups() {
		p := groupReader[T]{table: t, req: req, index: g, group: group, first: first}
		// Kept cells are stored row by row, so they can't be divided among passes.
		if err := p.read(ctx, texts, math.MaxInt64, p.takeTexts); err != nil {
			return err
		}
		if err := p.read(ctx, features, budget, p.takeFeatures); err != nil {
			return err
		}
		first += int(group.NumRows())
	}
	return nil
}

// A groupReader reads one row group.
type groupReader[T sparse.Float] struct {
	*table
	req   *matrix.Request[T]
	group pq.RowGroup
	index int // of the group
	first int // its first row
}

// A taker is given the values of some columns in so many rows, from row first of the file.
type taker func(cursors []*cursor, first, rows int) error

// read goes over some columns in as few passes as a budget of bytes allows.
func (p groupReader[T]) read(ctx context.Context, columns []*column, budget int64, take taker) error {
	if p.group.NumRows() == 0 {
		return nil
	}
	costs, err := p.measure(p.index, columns)
	if err != nil {
		return err
	}
	for len(columns) > 0 {
		n, bytes := 1, costs[0]
		for ; n < len(columns) && bytes+costs[n] <= budget; n++ {
			bytes += costs[n]
		}
		if err := memory.CheckFits(bytes); err != nil {
			return fmt.Errorf("%w, or save the file with smaller pages", err)
		}
		if err := p.pass(ctx, columns[:n], take); err != nil {
			return err
		}
		columns, costs = columns[n:], costs[n:]
	}
	return nil
}

// pass reads some columns side by side, a batch of rows at a time.
func (p groupReader[T]) pass(ctx context.Context, columns []*column, take taker) error {
	total := int(p.group.NumRows())
	batch, chunks := min(batchCells/len(columns)+1, total), p.group.ColumnChunks()
	cursors := make([]*cursor, len(columns))
	for k, c := range columns {
		cursors[k] = &cursor{column: c, pages: chunks[c.leaf].Pages(), values: make([]pq.Value, batch)}
		defer cursors[k].close()
	}
	for done := 0; done < total; done += batch {
		rows := min(batch, total-done)
		for _, c := range cursors {
			if err := c.read(rows); err != nil {
				return damaged(err)
			}
		}
		if err := take(cursors, p.first+done, rows); err != nil {
			return err
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
	}
	return nil
}

// takeTexts takes the kept columns, and then any labels.
func (p groupReader[T]) takeTexts(cursors []*cursor, _, rows int) error {
	var kept []byte
	for i := range rows {
		for _, c := range cursors[:len(p.Kept)] {
			kept = matrix.AppendCell(kept, c.textOf(c.values[i]))
		}
		for _, c := range cursors[len(p.Kept):] {
			p.req.Labels.Append(c.labelOf(c.values[i]))
		}
	}
	if kept == nil {
		return nil
	}
	return p.req.Kept.Add(kept)
}

func (p groupReader[T]) takeFeatures(cursors []*cursor, first, rows int) error {
	cells := rows * len(cursors)
	chunk := &matrix.Chunk[T]{Row: make([]int32, 0, cells), Col: make([]int32, 0, cells), Value: make([]T, 0, cells)}
	for i := range rows {
		for _, c := range cursors {
			x, err := p.valueOf(c.column, c.values[i])
			if err == nil && !matrix.Finite(T(x)) && !math.IsNaN(x) {
				err = fmt.Errorf("the value %s", matrix.NotFinite(x))
			}
			if err != nil {
				return fmt.Errorf("row %d, %w", first+i+1, p.Fault(c.place, err))
			}
			if x != 0 {
				chunk.Append(int32(first+i), int32(c.neuron), T(x))
			}
		}
	}
	if len(chunk.Value) < cells/2 { // mostly zeros, whose room is not worth keeping
		chunk.Row, chunk.Col, chunk.Value = slices.Clone(chunk.Row), slices.Clone(chunk.Col), slices.Clone(chunk.Value)
	}
	return p.req.Add(chunk)
}

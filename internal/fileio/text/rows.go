package text

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/sparse"
)

// A rowBlock is what a block holds in a format with one row a line. Its rows
// count from 0, since those before it are still being counted.
type rowBlock[T sparse.Float] struct {
	matrix.Chunk[T]
	rows      int
	labels    []string
	labelSets bool // some row has several labels
	// empty is the first line whose cells are all empty, and emptyAt the rows before it.
	empty, emptyAt int
	// kept is for [matrix.Kept.Add].
	kept []byte

	// These gather the row that is being read, if it has kept cells, or features in another order than the network's.
	cells      []string
	rearranged []T
}

// keep notes the cell of column j, if that is among the kept ones.
func (b *rowBlock[T]) keep(kept []int, j int, cell string) {
	if at := slices.Index(kept, j); at >= 0 {
		b.cells[at] = cell
	}
}

// endRow adds what has been gathered of a row.
func (b *rowBlock[T]) endRow() {
	for _, cell := range b.cells {
		b.kept = matrix.AppendCell(b.kept, cell)
	}
	for neuron, x := range b.rearranged {
		if x != 0 {
			b.Append(int32(b.rows), int32(neuron), x)
		}
	}
	b.rows++
}

func (b *rowBlock[T]) noteEmpty(line int) {
	if b.empty == 0 {
		b.empty, b.emptyAt = line, b.rows
	}
}

// readRows parses the rest of the text, and returns the number of rows. parseLine adds
// the row on a line, if there is one, and is called for several blocks at once.
func readRows[T sparse.Float](ctx context.Context, in *scanner, req *matrix.Request[T], parseLine func(*rowBlock[T], line) error) (rows int, _ error) {
	// The entries of a block can't be counted beforehand. They are gathered in
	// memory that is used again, so that growing it leaves no garbage.
	gatherings := sync.Pool{New: func() any { return new(matrix.Chunk[T]) }}
	parse := func(b block) (*rowBlock[T], error) {
		gathered, _ := gatherings.Get().(*matrix.Chunk[T])
		defer gatherings.Put(gathered)
		part, number := &rowBlock[T]{Chunk: *gathered}, b.line
		for text := range strings.Lines(b.String()) {
			if err := parseLine(part, line{strings.TrimRight(text, "\r\n"), number}); err != nil {
				return nil, &matrix.LineError{Line: number, Err: err}
			}
			number++
		}
		gathered.Row, gathered.Col, gathered.Value = part.Row[:0], part.Col[:0], part.Value[:0]
		part.Row, part.Col, part.Value = slices.Clone(part.Row), slices.Clone(part.Col), slices.Clone(part.Value)
		return part, nil
	}
	emptyAt := 0
	err := eachBlock(ctx, in, parse, func(part *rowBlock[T]) error {
		if rows+part.rows > req.Rows.Size {
			return fmt.Errorf("the file has more than %d rows (%s)", req.Rows.Size, req.Rows.Reason)
		}
		for k := range part.Row {
			part.Row[k] += int32(rows)
		}
		if req.EmptyRow == 0 && !req.SkipEmptyRows {
			req.EmptyRow, emptyAt = part.empty, rows+part.emptyAt
		}
		if rows += part.rows; req.EmptyRow > 0 && emptyAt < rows {
			return matrix.EmptyRowError(req.EmptyRow)
		}
		req.Labels.Append(part.labels...)
		req.LabelSets = req.LabelSets || part.labelSets
		if len(part.kept) > 0 {
			if err := req.Kept.Add(part.kept); err != nil {
				return err
			}
		}
		chunk := part.Chunk // a copy, so that the rest of the part is not kept with it
		return req.Add(&chunk)
	})
	return rows, err
}

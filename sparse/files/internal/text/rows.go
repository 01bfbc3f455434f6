package text

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files/internal/matrix"
)

// A rowBlock is what a block holds in a format with one row a line. Its rows
// count from 0, since those before it are still being counted.
type rowBlock[T sparse.Float] struct {
	matrix.Chunk[T]
	rows   int
	labels []string
	// empty is the first line that has only separators, and emptyAt the rows before it.
	empty, emptyAt int
}

func (b *rowBlock[T]) noteEmpty(line int) {
	if b.empty == 0 {
		b.empty, b.emptyAt = line, b.rows
	}
}

// A rowParser adds the row on a line, if there is one.
type rowParser[T sparse.Float] func(*rowBlock[T], line) error

// readRows parses the rest of the text with a parser for each block, and returns the number of rows.
func readRows[T sparse.Float](ctx context.Context, in *scanner, req *matrix.Request[T], newParser func() rowParser[T]) (rows int, _ error) {
	parse := func(b block) (*rowBlock[T], error) {
		part, parser, number := new(rowBlock[T]), newParser(), b.line
		for text := range strings.Lines(string(b.text)) {
			if !isComment(text) {
				if err := parser(part, line{strings.TrimRight(text, "\r\n"), number}); err != nil {
					return nil, &matrix.LineError{Line: number, Err: err}
				}
			}
			number++
		}
		return part, nil
	}
	empty, emptyAt := 0, 0
	err := eachBlock(ctx, in, parse, func(part *rowBlock[T]) error {
		if rows+part.rows > req.Rows.Size {
			return fmt.Errorf("the file has more than %d rows (%s)", req.Rows.Size, req.Rows.Reason)
		}
		for k := range part.Row {
			part.Row[k] += int32(rows)
		}
		if empty == 0 {
			emptyAt = rows + part.emptyAt
		}
		rows, empty = rows+part.rows, cmp.Or(empty, part.empty)
		req.Labels.Append(part.labels...)
		return req.Add(&part.Chunk)
	}, req.Warn)
	if err == nil && empty > 0 && emptyAt < rows {
		req.Warn(matrix.Errorf(empty, "left out a row whose cells are all empty, so later rows have moved up"))
	}
	return rows, err
}

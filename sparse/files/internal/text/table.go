package text

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files/internal/matrix"
)

// readTable reads a dense matrix with one row a line.
func readTable[T sparse.Float](ctx context.Context, in *scanner, head []line, req *matrix.Request[T]) error {
	t, err := layOut(head, req.Hints, req.Warn)
	if err != nil {
		return err
	}
	if width := t.width(); width == 0 || width > req.Cols.Size || req.Labelled && req.Width > 0 && width != req.Width {
		return t.wrongWidth(req.Cols, req.Labelled)
	}
	req.Features = t.features()

	rows, err := readRows(ctx, in, req, func() rowParser[T] {
		var cells []string
		return func(part *rowBlock[T], l line) (err error) {
			if l.number < t.firstLine {
				return nil
			}
			if cells, err = t.cells(cells, l.text); err != nil {
				return err
			}
			if len(cells) == 0 {
				part.noteEmpty(l.number)
				return nil
			}
			err = appendCells(t, part, cells)
			if err != nil && l.number == t.firstLine && t.names == nil && longerWord.MatchString(l.text) {
				err = fmt.Errorf("%w; if this line is a title or a header, begin it with #", err)
			}
			return err
		}
	})
	if err != nil {
		return err
	}
	return req.State(rows, t.width())
}

func (t *layout) wrongWidth(bound matrix.Bound, labelled bool) error {
	problem := fmt.Sprintf("the table has %d columns of values, but %s", t.width(), bound.Reason)
	switch {
	case t.width() == 0:
		problem = "the table has no columns of values"
	case t.width() == bound.Size+1 && t.label < 0 && labelled:
		problem += "; if one holds the true classes, name it with --label-column"
	case t.separator == ',' && t.width() > bound.Size && t.width() <= 2*bound.Size && t.names == nil:
		problem += "; if some commas are decimal commas, save the file with decimal points"
	default:
		problem += "; a table has one row a line and a column for each feature, and --format names any other layout"
	}
	return &matrix.LineError{Line: t.firstLine, Err: errors.New(problem)}
}

func appendCells[T sparse.Float](t *layout, part *rowBlock[T], cells []string) error {
	if len(cells) != t.columns {
		problem := fmt.Sprintf("%s has %d cells, and the table has %d columns", quote(strings.Join(cells, string(t.separator))), len(cells), t.columns)
		if len(cells) < t.columns {
			problem += "; fill in any missing values as you did in training"
		}
		return errors.New(problem)
	}
	if t.numbered && !isNumber(cells[t.skipped-1]) {
		return fmt.Errorf("the index %s is not a number as the others are; remove any line of totals", quote(cells[t.skipped-1]))
	}
	col := int32(0)
	for j := t.skipped; j < len(cells); j++ {
		if j == t.label {
			continue
		}
		x, err := t.value(cells[j])
		if err == nil && !matrix.Finite(T(x)) {
			err = fmt.Errorf("the value %s", matrix.NotFinite(x))
		}
		if err != nil && t.names != nil {
			return fmt.Errorf("column %d, %s: %w", j+1, quote(t.names[j]), err)
		} else if err != nil {
			return fmt.Errorf("column %d: %w", j+1, err)
		}
		if x != 0 {
			part.Append(int32(part.rows), col, T(x))
		}
		col++
	}
	if part.rows++; t.label >= 0 {
		part.labels = append(part.labels, t.labelOf(cells[t.label]))
	}
	return nil
}

package text

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/sparse"
)

// readTable reads a dense matrix with one row a line.
func readTable[T sparse.Float](ctx context.Context, in *scanner, head []line, req *matrix.Request[T]) error {
	t, err := layOut(head, req.Hints)
	if err != nil {
		return err
	}
	if width := t.width(); width == 0 || width > req.Cols.Size || req.Labelled && req.Width > 0 && width != req.Width {
		return &matrix.LineError{Line: t.firstRow, Err: t.wrongWidth(req.Cols)}
	}
	if t.doubt != nil {
		return t.doubt
	}
	req.Features = t.features()

	rows, err := readRows(ctx, in, req, func(part *rowBlock[T], l line) error {
		if l.number < t.firstLine {
			return nil
		}
		if isMarked(l.text) {
			if !t.isRow(l) {
				return nil
			}
			if slices.Contains(t.numeric, 0) {
				return t.rowOrComment(l)
			}
		}
		if isBlank(l.text) {
			if t.hasEmptyCells(l.text) {
				part.noteEmpty(l.number)
			}
			return nil
		}
		err := appendCells(t, part, l)
		if err != nil && l.number == t.firstRow && t.names == nil && longerWord.MatchString(opening(l.text)) {
			err = fmt.Errorf("%w; if this line is a title or a header, begin it with #", err)
		}
		return err
	})
	if err != nil {
		return err
	}
	return req.State(rows, t.width())
}

// hasEmptyCells tells a row that has no values from a line that is only blank.
func (t *layout) hasEmptyCells(blank string) bool {
	return strings.TrimSpace(blank) != "" || t.separator == '\t' && strings.Contains(blank, "\t")
}

func (t *layout) rowOrComment(l line) error {
	option := "Options.SkipColumns"
	if t.label == 0 {
		option = "Options.LabelColumn"
	}
	return matrix.Ambiguousf("%s could be a row or a comment, since the other rows begin with numbers; delete a comment, or for a row set %s to %s",
		quote(l.text), option, t.call(0))
}

func (t *layout) wrongWidth(bound matrix.Bound) error {
	problem := fmt.Sprintf("the table has %d columns of values, but %s", t.width(), bound.Reason)
	tooWide := t.width() > bound.Size
	switch {
	case t.width() == 0:
		return errors.New("the table has no columns of values")
	case tooWide && t.hints.Labelled && t.label < 0:
		problem += "; name any column of true classes in Options.LabelColumn, and any other that is no feature, such as an id, in Options.SkipColumns"
	case tooWide && t.hints.Labelled:
		problem += "; name any column that is no feature, such as an id, in Options.SkipColumns"
	default:
		problem += "; a table has one row a line and a column for each feature, and Options.Format names any other layout"
	}
	if tooWide && t.separator == ',' && t.width() > bound.Size+1 && t.width() <= 2*bound.Size && t.names == nil {
		problem += "; if some commas are decimal commas, save the file with decimal points"
	}
	return errors.New(problem)
}

// appendCells adds the row on a line.
func appendCells[T sparse.Float](t *layout, part *rowBlock[T], l line) error {
	j, col, spare := 0, int32(0), t.spare
	for cell, err := range t.cells(l.text) {
		switch {
		case err != nil:
			return err
		case j >= t.columns:
			if cell != "" {
				return t.wrongCount(l)
			}
		case len(spare) > 0 && spare[0] == j:
			if spare = spare[1:]; j == t.label {
				part.labels = append(part.labels, t.labelOf(cell))
			} else if slices.Contains(t.numeric, j) && !isNumber(cell) {
				return matrix.Ambiguousf("the index %s is not a number as the others are; remove any line of totals, or if this is a row, set Options.SkipColumns to %s",
					quote(cell), t.call(j))
			}
		default:
			x, ok := t.number(cell)
			if !ok {
				return t.badCell(l, j, t.noNumber(cell))
			}
			if !matrix.Finite(T(x)) {
				return t.badCell(l, j, fmt.Errorf("the value %s", matrix.NotFinite(x)))
			}
			if x != 0 {
				part.Append(int32(part.rows), col, T(x))
			}
			col++
		}
		j++
	}
	if j < t.columns {
		return t.wrongCount(l)
	}
	part.rows++
	return nil
}

// badCell says where a fault is, unless a wrong number of cells explains it.
func (t *layout) badCell(l line, j int, fault error) error {
	if s := t.sample(l); s.padded > 0 && (s.count > t.columns || s.padded < t.columns) {
		return t.wrongCount(l)
	}
	if t.names != nil {
		return fmt.Errorf("column %d, %s: %w", j+1, quote(t.names[j]), fault)
	}
	return fmt.Errorf("column %d: %w", j+1, fault)
}

func (t *layout) wrongCount(l line) error {
	count := t.sample(l).count
	problem := fmt.Sprintf("%s has %d cells, and the table has %d columns", quote(l.text), count, t.columns)
	if count < t.columns {
		problem += "; fill in any missing values as you did in training"
	}
	return errors.New(problem)
}

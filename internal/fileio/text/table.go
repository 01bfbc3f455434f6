package text

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/sparse"
)

// readTable reads a dense matrix with one row a line.
func readTable[T sparse.Float](ctx context.Context, in *scanner, head []line, req *matrix.Request[T]) error {
	t, err := layOut(head, req.Hints)
	if err != nil {
		return err
	}
	if err := t.checkWidth(req.Cols); err != nil {
		return &matrix.LineError{Line: t.firstRow, Err: err}
	}
	if t.doubt != nil {
		return t.doubt
	}
	req.Heading = t.Describe()
	// A row of empty cells is a sample to a network that needs no value.
	emptyIsRow := len(req.Features) > 0 && !req.SkipEmptyRows && !slices.ContainsFunc(req.Features, func(f matrix.Feature) bool { return !f.Imputed })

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
		if isBlank(l.text) && (!emptyIsRow || !t.hasEmptyCells(l.text)) {
			if t.hasEmptyCells(l.text) || emptyIsRow && t.Count == 1 { // where a missing value may be a blank line
				part.noteEmpty(l.number)
			}
			return nil
		}
		err := appendCells(t, part, l)
		if err != nil && l.number == t.firstRow && t.Names == nil && longerWord.MatchString(opening(l.text)) {
			err = fmt.Errorf("%w; if this line is a title or a header, begin it with #", err)
		}
		return err
	})
	if err != nil {
		return err
	}
	return req.State(rows, t.Width())
}

// hasEmptyCells tells a row that has no values from a line that is only blank.
func (t *layout) hasEmptyCells(blank string) bool {
	return strings.TrimSpace(blank) != "" || t.separator == '\t' && strings.Contains(blank, "\t")
}

func (t *layout) rowOrComment(l line) error {
	option := "Options.SkipColumns"
	if t.Label == 0 {
		option = "Options.LabelColumn"
	}
	return matrix.Ambiguousf("%s could be a row or a comment, since the other rows begin with numbers; delete a comment, or for a row set %s to %s",
		quote.Text(l.text), option, t.Call(0))
}

func (t *layout) checkWidth(bound matrix.Bound) error {
	err := t.CheckWidth(bound)
	if err != nil && t.separator == ',' && t.Width() > bound.Size+1 && t.Width() <= 2*bound.Size && t.Names == nil {
		return fmt.Errorf("%w; if some commas are decimal commas, save the file with decimal points", err)
	}
	return err
}

// appendCells adds the row on a line.
func appendCells[T sparse.Float](t *layout, part *rowBlock[T], l line) error {
	if part.cells == nil {
		part.cells, part.rearranged = make([]string, len(t.Kept)), make([]T, len(t.Neurons))
	}
	j, col, spare := 0, 0, t.Spare
	plain := len(t.Hints.Features) == 0 && len(t.Kept) == 0
	for cell, err := range t.cells(l.text) {
		switch {
		case err != nil:
			return err
		case j >= t.Count:
			if cell != "" {
				return t.wrongCount(l)
			}
		case len(spare) > 0 && spare[0] == j:
			part.keep(t.Kept, j, cell)
			if spare = spare[1:]; j == t.Label {
				part.labels = append(part.labels, t.labelOf(cell))
			} else if slices.Contains(t.numeric, j) && t.mayBeTotal(j, cell) {
				return matrix.Ambiguousf("the index %s is not a number as the others are; remove any line of totals, or if this is a row, set Options.SkipColumns to %s",
					quote.Text(cell), t.Call(j))
			}
		case plain:
			x, ok := t.number(cell)
			if !ok || !matrix.Finite(T(x)) {
				return t.badCell(l, j, t.noValue(cell))
			}
			if x != 0 {
				part.Append(int32(part.rows), int32(col), T(x))
			}
			col++
		default:
			part.keep(t.Kept, j, cell)
			if err := appendFeature(t, part, col, cell); err != nil {
				return t.badCell(l, j, err)
			}
			col++
		}
		j++
	}
	if j < t.Count {
		return t.wrongCount(l)
	}
	part.endRow()
	return nil
}

// appendFeature adds a cell that its [matrix.Feature] may allow to be other than a number. col counts the features before it.
func appendFeature[T sparse.Float](t *layout, part *rowBlock[T], col int, cell string) error {
	neuron := col
	if t.Neurons != nil {
		neuron = int(t.Neurons[col])
	}
	x, err := featureValue[T](t, neuron, cell)
	if t.Neurons != nil {
		part.rearranged[neuron] = T(x)
	} else if x != 0 {
		part.Append(int32(part.rows), int32(neuron), T(x))
	}
	return err
}

func featureValue[T sparse.Float](t *layout, neuron int, cell string) (float64, error) {
	if t.IsCategorical(neuron) {
		return t.Category(neuron, cell, isMissing(cell))
	}
	switch x, ok := t.number(cell); {
	case ok && matrix.Finite(T(x)):
		return x, nil
	case isMissing(cell) || math.IsNaN(x):
		return t.Missing(neuron)
	}
	return 0, t.noValue(cell)
}

// noValue says why a cell is no finite number.
func (t *layout) noValue(cell string) error {
	if x, ok := t.number(cell); ok {
		return fmt.Errorf("the value %s", matrix.NotFinite(x))
	}
	return t.noNumber(cell)
}

// badCell says where a fault is, unless a wrong number of cells explains it.
func (t *layout) badCell(l line, j int, fault error) error {
	if s := t.sample(l); s.padded > 0 && (s.count > t.Count || s.padded < t.Count) {
		return t.wrongCount(l)
	}
	return t.Fault(j, fault)
}

func (t *layout) wrongCount(l line) error {
	count := t.sample(l).count
	problem := fmt.Sprintf("%s has %d cells, and the table has %d columns", quote.Text(l.text), count, t.Count)
	if count < t.Count {
		problem += "; fill in any missing values as you did in training"
	}
	return errors.New(problem)
}

package text

import (
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/columns"
)

func (t *layout) isNamedByNumber(j int) bool { return t.IsNamed(strconv.Itoa(j + 1)) }

// namesSpareColumn reports whether a cell is the name of a column that is no feature.
func (t *layout) namesSpareColumn(cell string) bool {
	return !isNumber(cell) && (t.IsNamed(cell) && cell != columns.None || columns.IsLabelName(cell) || columns.IsIndexName(cell) || strings.EqualFold(cell, "target"))
}

// assignRoles finds what each column is, with the first rows as evidence.
func (t *layout) assignRoles(rows []sample) error {
	err := t.Assign(columns.Evidence{
		IsEmpty: func(j int) bool {
			return t.Names == nil && len(rows) > 1 && !slices.ContainsFunc(rows, func(row sample) bool { return row.cell(j) != "" })
		},
		MayBeIndex: func(j int) bool { return t.holdsText(rows, j) || t.Hints.Checked && t.countsUp(rows, j) },
	})
	if err != nil {
		return err
	}
	if err := t.Doubt(); err != nil {
		t.doubtf(t.firstRow, "%w", err)
	}
	// A column that is ignored may hold anything, so only the features show how numbers are written.
	t.decimalComma = t.decimalComma || t.Matched && t.showsDecimalComma(linesOf(rows), t.IsSpare)

	rows = rows[:max(len(rows)-1, 1)] // the last may be a line of totals
	for _, j := range t.Spare {
		mayBeIndex := j == 0 || !t.isFreeText(j)
		if mayBeIndex && !t.IsStated(j) && !slices.ContainsFunc(rows, func(row sample) bool { return !isNumber(row.cell(j)) }) {
			t.numeric = append(t.numeric, j)
		}
	}
	return nil
}

// isFreeText reports whether a spare column is kept or ignored, and not merely taken for an index.
func (t *layout) isFreeText(j int) bool { return t.Matched || slices.Contains(t.Kept, j) }

// mayBeTotal reports whether a cell in a column of numbers may be the heading of a line of totals.
func (t *layout) mayBeTotal(j int, cell string) bool {
	if t.isFreeText(j) { // where an id such as C17 may follow 16
		return !strings.ContainsAny(cell, "0123456789") && !isMissing(cell)
	}
	return !isNumber(cell)
}

func linesOf(rows []sample) (lines []line) {
	for _, row := range rows {
		lines = append(lines, row.line)
	}
	return lines
}

// mayHoldText reports whether a column is other than a feature of numbers.
func (t *layout) mayHoldText(j int) bool { return t.IsSpare(j) || t.IsCategorical(t.Neuron(j)) }

// holdsText reports whether a column has words, and more than a few damaged cells would explain.
func (t *layout) holdsText(rows []sample, j int) bool {
	words := 0
	for _, row := range rows {
		if t.isWord(row.cell(j)) {
			words++
		}
	}
	return 2*words > len(rows)
}

// countsUp reports whether a column counts in ones, from 0 or 1.
func (t *layout) countsUp(rows []sample, j int) bool {
	from, _ := t.number(rows[0].cell(j))
	for i, row := range rows {
		if x, ok := t.number(row.cell(j)); !ok || x != from+float64(i) {
			return false
		}
	}
	return from == 0 || from == 1
}

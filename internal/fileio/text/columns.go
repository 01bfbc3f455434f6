package text

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// NoColumns says that no column should be doubted. It stands in place of the columns to skip, or beside them.
const NoColumns = "none"

// The names that show a column to be no feature.
var (
	unnamed    = regexp.MustCompile(`^(#|Unnamed: \d+(\.\d+)?)?$`)
	indexName  = regexp.MustCompile(`^(?i:id|idx|index)$`)
	idSuffix   = regexp.MustCompile(`([_. ](?i:id)|\p{Ll}I[dD])$`)
	targetName = regexp.MustCompile(`^(?i:labels?|class(es)?|targets?|y)$`)
)

func isLabelName(name string) bool { return strings.EqualFold(name, "label") }

// width returns the number of features.
func (t *layout) width() int { return t.columns - len(t.spare) }

func (t *layout) isSpare(j int) bool {
	_, found := slices.BinarySearch(t.spare, j)
	return found
}

func (t *layout) leaveOut(j int) {
	if at, found := slices.BinarySearch(t.spare, j); !found {
		t.spare = slices.Insert(t.spare, at, j)
	}
}

// features returns the names of the features, or nil.
func (t *layout) features() []string {
	if t.names == nil {
		return nil
	}
	names := make([]string, 0, t.width())
	for j, name := range t.names {
		if !t.isSpare(j) {
			names = append(names, name)
		}
	}
	return names
}

// isNamed reports whether an option names a column so.
func (t *layout) isNamed(name string) bool {
	return name != "" && name == t.hints.LabelColumn || slices.Contains(t.hints.SkipColumns, name)
}

func (t *layout) isNamedByNumber(j int) bool { return t.isNamed(strconv.Itoa(j + 1)) }

// namesSpareColumn reports whether a cell is the name of a column that is no feature.
func (t *layout) namesSpareColumn(cell string) bool {
	return !isNumber(cell) && (t.isNamed(cell) && cell != NoColumns || isLabelName(cell) || indexName.MatchString(cell) || strings.EqualFold(cell, "target"))
}

// find returns the column that an option gives by its name, or else by its number from 1.
func (t *layout) find(option, column string) (int, error) {
	if j := slices.Index(t.names, column); j >= 0 {
		return j, nil
	}
	number, err := strconv.Atoi(column)
	switch {
	case err == nil && number >= 1 && number <= t.columns:
		return number - 1, nil
	case err == nil:
		return 0, fmt.Errorf("%s %d is outside 1..%d", option, number, t.columns)
	case t.names == nil:
		return 0, fmt.Errorf("%s names %s, but the table has no header; give the column's number, from 1", option, quote(column))
	}
	return 0, fmt.Errorf("%s names %s, which is not in the header %s", option, quote(column), quote(strings.Join(t.names, ",")))
}

// call returns what an option should give for a column.
func (t *layout) call(j int) string {
	if t.names != nil && t.names[j] != "" {
		return quote(t.names[j])
	}
	if number := strconv.Itoa(j + 1); !slices.Contains(t.names, number) {
		return strconv.Quote(number)
	}
	return strconv.Quote(NoColumns) // only an index has no name, and that is left out anyway
}

// findSpare finds the columns that are no features: first those that the options name,
// then the labels and any index. It doubts what only looks like one of those.
func (t *layout) findSpare(rows []sample) (err error) {
	for _, column := range t.hints.SkipColumns {
		if j, err := t.find("Options.SkipColumns", column); err == nil {
			t.leaveOut(j)
		} else if column != NoColumns {
			return err
		}
	}
	if t.hints.LabelColumn != "" {
		if t.label, err = t.find("Options.LabelColumn", t.hints.LabelColumn); err != nil {
			return err
		}
		t.leaveOut(t.label)
	}
	named := slices.Clone(t.spare)
	if j := slices.IndexFunc(t.names, isLabelName); t.label < 0 && t.hints.Labelled && j >= 0 && !t.isSpare(j) {
		t.label = j
		t.leaveOut(j)
	}
	t.findIndex(rows)
	if t.hints.Labelled && len(t.hints.SkipColumns) == 0 {
		t.doubtNames()
	}

	rows = rows[:max(len(rows)-1, 1)] // the last may be a line of totals
	for _, j := range t.spare {
		trusted := slices.Contains(named, j) || j != t.label && t.isNamed(NoColumns)
		if !trusted && !slices.ContainsFunc(rows, func(row sample) bool { return !isNumber(row.cell(j)) }) {
			t.numeric = append(t.numeric, j)
		}
	}
	return nil
}

// findIndex leaves out the leading columns that are empty or have no name. It leaves out
// the next too if that can be no feature, or is named as an index in a table that is too wide.
func (t *layout) findIndex(rows []sample) {
	j := 0
	filled := func(row sample) bool { return row.cell(j) != "" }
	for ; t.width() > 1 && j < sampleCells; j++ {
		nameless := t.names != nil && unnamed.MatchString(t.names[j]) || t.names == nil && len(rows) > 1 && !slices.ContainsFunc(rows, filled)
		if !nameless && !t.isSpare(j) {
			break
		}
		t.leaveOut(j)
	}
	if t.width() < 2 {
		return
	}
	oneTooWide := t.hints.Width > 0 && t.width() == t.hints.Width+1
	anyWidth := t.hints.Width == 0 && len(t.hints.SkipColumns) == 0
	switch {
	case t.names != nil && indexName.MatchString(t.names[j]) && (anyWidth || t.hints.Width > 0 && t.width() > t.hints.Width),
		oneTooWide && t.holdsText(rows, j),
		oneTooWide && t.hints.Checked && t.countsUp(rows, j):
		t.leaveOut(j)
	}
}

// doubtNames doubts a table that has the right width only with an id or a target among its
// features, since it then most likely lacks a feature.
func (t *layout) doubtNames() {
	if t.hints.Width > 0 && t.width() != t.hints.Width {
		return
	}
	first, isPoint := true, slices.ContainsFunc(t.names, func(name string) bool { return strings.EqualFold(name, "x") })
	for j, name := range t.names {
		if t.isSpare(j) {
			continue
		}
		isID := indexName.MatchString(name) || first && idSuffix.MatchString(name) || name != "" && unnamed.MatchString(name)
		isTarget := t.label < 0 && targetName.MatchString(name) && (!isPoint || !strings.EqualFold(name, "y"))
		if first = false; !isID && !isTarget {
			continue
		}
		confirm := NoColumns
		if index := slices.IndexFunc(t.names, indexName.MatchString); t.hints.Width == 0 && t.isSpare(index) {
			confirm = t.names[index]
		}
		if t.hints.Width == 0 {
			t.doubtf(t.firstRow, "column %s looks like no feature; if it is none, list it and any id in Options.SkipColumns, and if it is one, set Options.SkipColumns to %q",
				quote(name), confirm)
		} else {
			t.doubtf(t.firstRow, "column %s looks like no feature, and without it the table has only %d of the %d that are needed; add the one that is missing, "+
				"or if it is a feature, set Options.SkipColumns to %q", quote(name), t.width()-1, t.width(), confirm)
		}
		return
	}
}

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

package text

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-hpc/millrace/sparse/files/internal/matrix"
)

// A layout says where a table's rows begin, and what each of its columns is.
type layout struct {
	dialect
	firstLine int
	columns   int
	names     []string // one a column, or nil with no header
	skipped   int      // leading columns that are empty or an index
	numbered  bool     // the last of those is an index of numbers
	label     int      // the column of labels, or -1
}

// width returns the number of columns of values.
func (t *layout) width() int {
	if t.label >= t.skipped {
		return t.columns - t.skipped - 1
	}
	return t.columns - t.skipped
}

// features returns the names of the columns of values, or nil.
func (t *layout) features() (names []string) {
	for j, name := range t.names {
		if j >= t.skipped && j != t.label {
			names = append(names, name)
		}
	}
	return names
}

// layOut finds the layout of a table from its first lines.
func layOut(head []line, hints matrix.Hints, warn func(error)) (*layout, error) {
	lines := withoutComments(head)
	if len(lines) == 0 {
		return nil, errors.New("the table has no rows")
	}
	t := &layout{dialect: dialectOf(lines), label: -1}
	rows := make([][]string, len(lines))
	var counts []int
	for i, l := range lines {
		rows[i], _ = t.cells(nil, l.text) // a bad row gets its error when it is read
		if slices.ContainsFunc(rows[i], t.isValue) {
			counts = append(counts, len(rows[i]))
		}
	}
	if t.columns = commonest(counts); t.columns == 0 {
		return nil, errors.New("the file has text but no line of numbers")
	}

	first, words := 0, t.columnsOfWords(rows)
	for ; first < min(len(rows)-1, maxTitles) && t.isHeading(rows[first], words); first++ {
		if t.isHeader(rows[first]) {
			t.names = rows[first]
		} else if slices.ContainsFunc(rows[first], t.isValue) {
			warn(matrix.Errorf(lines[first].number, "took %s for a title; begin it with # to say so", quote(lines[first].text)))
		}
	}
	if t.names == nil && t.isNumberedHeader(rows[first:]) {
		if t.names = rows[first]; !slices.ContainsFunc(t.names, func(name string) bool { return !isNumber(name) }) {
			warn(matrix.Errorf(lines[first].number, "took %s for the header that pandas gives unnamed columns; if it is data, write its 0 as 0.0", quote(lines[first].text)))
		}
		first++
	}
	if t.firstLine = lines[first].number; t.names == nil {
		t.names = t.commentedHeader(head)
	}
	if t.names != nil && len(t.names) == t.columns-1 && t.isIndex(rows[first:], 0) { // R gives its index no cell
		t.names = append([]string{""}, t.names...)
	}
	if t.names != nil && len(t.names) != t.columns {
		if len(t.names) < t.columns {
			return nil, matrix.Errorf(t.firstLine, "the rows have %d cells, and the header has %d", t.columns, len(t.names))
		}
		t.columns = len(t.names) // so the rows end in empty cells
	}
	if err := t.findLabels(hints); err != nil {
		return nil, err
	}
	t.findIndex(rows[first:], hints.Width, warn)
	return t, nil
}

func (d dialect) isValue(cell string) bool {
	_, err := d.value(cell)
	return err == nil || commaInNumber.MatchString(cell)
}

// columnsOfWords says of each column whether its last few cells are all text.
func (t *layout) columnsOfWords(rows [][]string) []bool {
	words := make([]bool, t.columns)
	last := rows[len(rows)-min(3, (len(rows)+1)/2):]
	for j := range words {
		words[j] = !slices.ContainsFunc(last, func(row []string) bool { return j >= len(row) || !t.isWord(row[j]) })
	}
	return words
}

// isHeading reports whether a row is a title or a header, and could not be data
// with a damaged cell or two. Columns that hold words anyway say nothing.
func (t *layout) isHeading(row []string, columnsOfWords []bool) bool {
	words, values := 0, 0
	for j, cell := range row {
		if t.isValue(cell) {
			values++
		} else if t.isWord(cell) && (len(row) != t.columns || !columnsOfWords[j]) {
			words++
		}
	}
	return words > values || words > 0 && words == values && len(row) < t.columns-1
}

func (t *layout) isHeader(row []string) bool {
	// Prose is split at its spaces too, so there the count must be right.
	return len(row) == t.columns || len(row) > 1 && (len(row) == t.columns-1 || len(row) > t.columns && t.separator != ' ')
}

// isNumberedHeader reports whether the first row is 0, 1, 2 and so on, as pandas
// names the columns of an array, where the other rows show that it is no data.
func (t *layout) isNumberedHeader(rows [][]string) bool {
	next, others := 0, 0
	for _, cell := range rows[0] {
		if cell == strconv.Itoa(next) {
			next++
		} else if others++; t.isValue(cell) {
			return false
		}
	}
	const unmistakable = 8
	switch {
	case len(rows) < 2 || next == 0 || len(rows[0]) != t.columns:
		return false
	case others > 0:
		return rows[0][0] == "" && len(rows[1]) > 0 && rows[1][0] != "" || slices.ContainsFunc(rows[0], isLabelName)
	}
	return next >= unmistakable || next > 1 && !slices.ContainsFunc(rows[1], func(cell string) bool { return !strings.ContainsAny(cell, ".,eE") })
}

// commentedHeader returns the header that numpy.savetxt writes behind a #, or nil.
func (t *layout) commentedHeader(head []line) []string {
	at := slices.IndexFunc(head, func(l line) bool { return l.number == t.firstLine })
	if at < 1 || !strings.HasPrefix(head[at-1].text, "#") {
		return nil
	}
	names, _ := t.cells(nil, head[at-1].text[1:])
	if len(names) != t.columns {
		return nil
	}
	return names
}

func isLabelName(name string) bool { return strings.EqualFold(name, "label") }

func (t *layout) findLabels(hints matrix.Hints) error {
	if hints.LabelColumn == "" {
		if hints.Labelled {
			t.label = slices.IndexFunc(t.names, isLabelName)
		}
		return nil
	}
	if t.label = slices.Index(t.names, hints.LabelColumn); t.label >= 0 {
		return nil
	}
	number, err := strconv.Atoi(hints.LabelColumn)
	switch {
	case err == nil && number >= 1 && number <= t.columns:
		t.label = number - 1
		return nil
	case err == nil:
		return fmt.Errorf("--label-column %d is outside 1..%d", number, t.columns)
	case t.names == nil:
		return fmt.Errorf("--label-column is %s, but the table has no header; give the column's number, from 1", quote(hints.LabelColumn))
	}
	return fmt.Errorf("--label-column is %s, which is not in the header %s", quote(hints.LabelColumn), quote(strings.Join(t.names, ",")))
}

var (
	unnamed   = regexp.MustCompile(`^(Unnamed: \d+(\.\d+)?)?$`)
	indexName = regexp.MustCompile(`^(?i:id|idx|index)$`)
)

// findIndex skips the leading columns that are empty or have no name. It skips
// one more if the table is one too wide, and that column looks like an index.
func (t *layout) findIndex(rows [][]string, width int, warn func(error)) {
	filled := func(row []string) bool { return len(row) > t.skipped && row[t.skipped] != "" }
	for t.width() > 1 && t.skipped != t.label {
		if t.names != nil && !unnamed.MatchString(t.names[t.skipped]) || t.names == nil && (len(rows) == 1 || slices.ContainsFunc(rows, filled)) {
			break
		}
		t.skipped++
	}
	named := t.names != nil && indexName.MatchString(t.names[t.skipped])
	switch {
	case t.skipped == t.label || t.width() < 2:
	case named && t.width() != width:
		t.skipped++
	case t.width() == width+1 && t.isIndex(rows, t.skipped):
		t.skipped++
		warn(matrix.Errorf(t.firstLine, "took column %d for an index, and left it out; if it holds the true classes, give --label-column %[1]d", t.skipped))
	}
	t.numbered = t.skipped > 0 && len(rows[0]) >= t.skipped && isNumber(rows[0][t.skipped-1])
}

// isIndex reports whether a column holds text, or counts up in ones.
func (t *layout) isIndex(rows [][]string, j int) bool {
	words, counts, previous := true, true, 0.0
	for i, row := range rows {
		if j >= len(row) {
			return false
		}
		x, err := t.value(row[j])
		words = words && t.isWord(row[j])
		counts = counts && err == nil && (i == 0 && (x == 0 || x == 1) || i > 0 && x == previous+1)
		previous = x
	}
	return words || counts
}

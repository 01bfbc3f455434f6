package text

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/columns"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/memory"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/sparse"
)

// A layout says where a table's rows begin, and what each of its columns is.
type layout struct {
	dialect
	columns.Roles
	// firstLine follows the titles and the header, and firstRow is the first line after that with cells.
	firstLine, firstRow int
	indexed             bool // the header shows an index that has no name, as pandas and R write it

	// numeric has the spare columns in which the first rows have numbers, and that no option names.
	numeric []int
	// categories has those of all features.
	categories map[string]bool
	// doubt is why the table can't be read without another option, or nil.
	doubt error
}

// layOut finds the layout of a table from its first lines.
func layOut(head []line, hints matrix.Hints) (_ *layout, err error) {
	t := &layout{Roles: columns.Roles{Hints: hints, Trimmed: true}}
	var header sample
	var rows []sample
	if named, found := findNamedHeader(head, hints); found {
		header, rows = t.follow(named, head)
	} else if header, rows, err = t.survey(head); err != nil {
		return nil, err
	}
	if t.Count > sparse.MaxWidth {
		return nil, matrix.Errorf(rows[0].number, "the table has %d columns, but the limit is %d", t.Count, sparse.MaxWidth)
	}
	t.firstRow = rows[0].number
	if err := t.takeNames(header, rows); err != nil {
		return nil, &matrix.LineError{Line: t.firstRow, Err: err}
	}
	t.doubtHeaderOfNumbers(rows[0])
	if err := t.assignRoles(rows); err != nil {
		return nil, cmp.Or(t.doubt, err) // a header that was taken for a row would explain it
	}
	t.doubtHeaderOfCategories(header)
	return t, nil
}

// survey takes the dialect and the number of columns from the lines that have values, and returns any header and the rows.
func (t *layout) survey(head []line) (header sample, rows []sample, _ error) {
	lines := tableLines(head)
	if len(lines) == 0 {
		return header, nil, errors.New("the table has no rows")
	}
	t.dialect, t.categories = dialectOf(lines), allCategories(t.Hints.Features)
	t.decimalComma = t.decimalComma || t.showsDecimalComma(head, nil) // in the marked rows
	width := len(t.Hints.Features)
	var counts []int
	for _, l := range lines {
		row := t.sample(l)
		for _, cell := range row.cells {
			if t.categories[cell] && !t.isValue(cell) {
				row.values++
			}
		}
		if width > 0 && t.Hints.Features.Imputes(width-1) { // so that empty cells may be no padding
			row.count = max(row.count, min(row.padded, width))
		}
		if rows = append(rows, row); row.values > 0 {
			counts = append(counts, row.count)
		}
	}
	if t.Count = commonest(counts); t.Count == 0 {
		return header, nil, errors.New("the file has text but no line of numbers")
	}
	header, rows = t.findHeader(head, rows)
	return header, rows, nil
}

// findHeader sets the first line, and returns any header and the rows that follow it.
func (t *layout) findHeader(head []line, rows []sample) (header sample, _ []sample) {
	take := func() { t.firstLine, rows = rows[0].number+1, rows[1:] }
	for titles := 0; len(rows) > 1 && titles < maxTitles && t.isHeading(rows[0], rows[1:]); titles++ {
		if header.count > 0 && rows[0].values > 0 {
			break // a damaged row
		}
		if t.fitsAsHeader(rows[0]) {
			header = rows[0]
		}
		take()
	}
	if header.count == 0 {
		header = t.markedHeader(head, rows)
	}
	if header.count > 0 {
		t.firstLine = max(t.firstLine, header.number+1)
	} else if len(rows) > 1 && t.isHeaderOfNumbers(rows[0], rows[1:]) {
		header = rows[0]
		take()
	}
	return header, rows
}

// isHeading reports whether a line is a title or a header, and could not be data with a
// damaged cell or two. Columns that may hold words anyway say nothing.
func (t *layout) isHeading(s sample, later []sample) bool {
	if len(t.categories) > 0 && s.count == t.Count && t.Hints.Header != nil && !*t.Hints.Header {
		return false // its words may be unknown categories
	}
	words, values := 0, 0
	for j, cell := range s.cells {
		holdsWords := func(row sample) bool { return row.values > 0 && row.count == t.Count && t.isWord(row.cell(j)) }
		switch {
		case s.count == t.Count && t.isNamedByNumber(j):
		case t.isValue(cell), t.categories[cell]:
			values++
		case t.isWord(cell) && (s.count != t.Count || s.values == 0 || !slices.ContainsFunc(later, holdsWords)):
			words++
		}
	}
	return words > values || words > 0 && words == values && s.count < t.Count-1
}

func (t *layout) fitsAsHeader(s sample) bool {
	// Prose is split at its spaces too, so there the count must be right.
	return s.count == t.Count || (s.count > 1 || strings.HasPrefix(s.text, `"`)) && (s.count == t.Count-1 || s.count > t.Count && t.separator != ' ')
}

// markedHeader returns a header behind a mark, as numpy.savetxt writes it, or one whose first name is "#".
func (t *layout) markedHeader(head []line, rows []sample) sample {
	var top, names sample // the first of the marked lines before the rows, with its mark and without
	for _, l := range slices.Backward(head[:rows[0].number-head[0].number]) {
		if isBlank(l.text) {
			continue
		}
		if !isMarked(l.text) {
			break
		}
		s := t.sample(line{strings.TrimLeft(l.text, "#%/ "), l.number})
		if s.values == 0 && s.count == t.Count {
			return s
		} else if s.values == 0 {
			break
		}
		top, names = t.sample(l), s
	}
	if top.cell(0) == "#" && top.count == t.Count && t.isHeaderOfNumbers(top, rows) {
		return names
	}
	return sample{}
}

// countsFromZero returns how many numbers a line has, if they are 0, 1, 2 and so on, or else 0.
func countsFromZero(d dialect, s sample) (count int) {
	for _, cell := range s.cells {
		if cell == strconv.Itoa(count) {
			count++
		} else if d.isValue(cell) {
			return 0
		}
	}
	return count
}

// isHeaderOfNumbers reports whether a first line that has numbers is the header. pandas
// calls the columns of an array 0, 1, 2 and so on, which may as well be a row.
func (t *layout) isHeaderOfNumbers(s sample, later []sample) bool {
	if t.Hints.Header != nil {
		return *t.Hints.Header
	}
	if s.count != t.Count {
		return false
	}
	j, named := 0, false
	for cell := range t.cells(s.text) {
		named = named || !t.isNamedByNumber(j) && t.namesSpareColumn(cell)
		j++
	}
	numbers := countsFromZero(t.dialect, s)
	if named && numbers == 0 && t.Hints.Labelled {
		t.doubtf(s.number, "%s could be a row or a header; %s", quote.Text(s.text), settleHeader)
	}
	if named || numbers == 0 {
		return named
	}
	if s.cell(0) == "" && later[0].cell(0) != "" { // above the index
		return true
	}

	// A program that writes 1.0 in one row would not write 1 in another. Nor does a table
	// that has only fractions in many rows hold just these whole numbers in its first.
	fractions, pointZero := 0, false
	for j, name := range s.cells {
		if isNumber(name) && !slices.ContainsFunc(later, func(row sample) bool { return !strings.ContainsAny(row.cell(j), ".,eE") }) {
			fractions++
			pointZero = pointZero || slices.ContainsFunc(later, func(row sample) bool { return strings.HasSuffix(row.cell(j), ".0") })
		}
	}
	const unmistakable = 32 // cells
	switch {
	case t.Hints.Checked:
		return numbers > 1 && fractions == numbers
	case pointZero || fractions == numbers && numbers > 1 && numbers*len(later) >= unmistakable:
		return true
	case t.Hints.Labelled:
		t.doubtf(s.number, "%s could be a row, or the header that pandas gives unnamed columns; %s", quote.Text(s.text), settleHeader)
	case numbers > 1 && t.separator != ' ':
		t.doubtf(s.number, "%s could be a row, or the header that pandas gives unnamed columns; delete a header, or write a row's 0 as 0.0", quote.Text(s.text))
	}
	return false
}

const settleHeader = "for a header set Options.Header to true, and for a row set Options.Header to false"

// doubtf records the first reason to refuse the table.
func (t *layout) doubtf(line int, format string, args ...any) {
	if t.doubt == nil {
		t.doubt = &matrix.LineError{Line: line, Err: matrix.Ambiguousf(format, args...)}
	}
}

// takeNames gives each column its name from a header, if there is one.
func (t *layout) takeNames(header sample, rows []sample) error {
	if header.count == 0 {
		return nil
	}
	const nameBytes = 16
	if err := memory.CheckFits(4 * nameBytes * int64(header.count)); err != nil {
		return err
	}
	t.Names = make([]string, 0, header.count+1)
	if header.padded == t.Count-1 && (strings.HasPrefix(rows[0].text, `"`) || t.holdsText(rows, 0) || t.countsUp(rows, 0) || t.isNamedByNumber(0)) {
		t.Names = append(t.Names, "") // R gives the names of its rows no cell
	}
	// A header that is longer than the rows says that they end in empty cells.
	t.Count = max(t.Count, header.count)
	for name := range t.cells(header.text) {
		if len(t.Names) < t.Count {
			t.Names = append(t.Names, name)
		}
	}
	if len(t.Names) == t.Count-1 {
		return matrix.Ambiguousf("the rows have %d cells, and the header has %d; if the first cells are the rows' names, as R writes them, set Options.SkipColumns to \"1\"",
			t.Count, len(t.Names))
	}
	if len(t.Names) < t.Count {
		return fmt.Errorf("the rows have %d cells, and the header has %d", t.Count, len(t.Names))
	}
	t.indexed = t.Names[0] == "" && (header.cell(0) == "" || strings.HasPrefix(header.text, `"`))
	return nil
}

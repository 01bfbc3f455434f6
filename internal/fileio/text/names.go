package text

import (
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/columns"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/quote"
)

// wantedNames returns the names that a header must have, leaving out numbers if a row could be taken for it.
func wantedNames(hints matrix.Hints) map[string]bool {
	wanted := map[string]bool{}
	for _, feature := range hints.Features {
		if name := strings.TrimSpace(feature.Name); name != "" && (hints.Header != nil || !isNumber(name)) {
			wanted[name] = true
		}
	}
	return wanted
}

// A namedHeader is a header that is known by the features' names, and not by the numbers below it.
// So its table may have any amount of text.
type namedHeader struct {
	dialect
	line line
}

// findNamedHeader returns the line that has the most of the features' names, with the separator that gives
// the most. Of several it takes the first that is as long as the line below it.
func findNamedHeader(head []line, hints matrix.Hints) (best namedHeader, found bool) {
	wanted := wantedNames(hints)
	if len(wanted) == 0 || hints.Header != nil && !*hints.Header {
		return best, false
	}
	lines := slices.DeleteFunc(slices.Clone(head), func(l line) bool { return isBlank(l.text) })
	separators := append([]byte{dialectOf(without(isMarked, head)).separator}, "\t;|, \n"...)
	most, unmarked := 0, 0
	for i, l := range lines {
		readings := []line{l}
		if isMarked(l.text) { // as numpy.savetxt writes a header
			readings = append(readings, line{strings.TrimLeft(l.text, "#%/ "), l.number})
			if isProse(l.text) {
				slices.Reverse(readings)
			}
		} else if unmarked++; unmarked > maxTitles+1 {
			break
		}
		for _, separator := range separators {
			for _, reading := range readings {
				h := namedHeader{dialect{separator: separator}, reading}
				if score := h.score(wanted, lines[i+1:]); score > most {
					best, most = h, score
				}
			}
		}
	}
	return best, most > 0
}

// score rises with the number of names on a line, and then if the line is as long as the next.
// It is 0 for one that has none, and for a title that only mentions some.
func (h namedHeader) score(wanted map[string]bool, below []line) int {
	seen, cells := map[string]bool{}, 0
	for cell := range h.cells(h.line.text) {
		if !wanted[cell] && !isNumber(cell) {
			cell = columns.Identifier(cell)
		}
		if cells++; wanted[cell] {
			seen[cell] = true
		}
	}
	switch fits := len(below) > 0 && h.sample(below[0]).padded == cells; {
	case len(seen) > 0 && fits:
		return 2*len(seen) + 1
	case len(seen) == len(wanted):
		return 2 * len(seen)
	}
	return 0
}

// follow takes the dialect and the number of columns from a header, and returns it and the rows below it.
func (t *layout) follow(h namedHeader, head []line) (header sample, rows []sample) {
	below := head[h.line.number-head[0].number+1:]
	lines := without(isMarked, below)
	if len(lines) == 0 {
		lines = without(isProse, below)
	}
	t.dialect, t.firstLine = h.dialect, h.line.number+1
	t.decimalComma = t.showsDecimalComma(below, nil)
	header = t.sample(h.line)
	var counts []int
	for _, l := range lines {
		row := t.sample(l)
		count := row.count
		if row.padded == header.padded+1 && strings.HasPrefix(header.text, `"`) && strings.HasPrefix(row.text, `"`) {
			count = row.padded // R's name of a row whose last value may be missing
		}
		rows, counts = append(rows, row), append(counts, count)
	}
	if len(rows) == 0 {
		rows = []sample{{line: line{number: t.firstLine}}}
	}
	t.Count = max(header.count, commonest(counts))
	return header, rows
}

// doubtHeaderOfNumbers doubts a first row that has the name of every feature.
func (t *layout) doubtHeaderOfNumbers(first sample) {
	if t.Hints.Header == nil && t.Names == nil && t.Hints.Features.Named() && t.namesAll(first.line) {
		t.doubtf(first.number, "%s could be a row or a header; %s", quote.Text(first.text), settleHeader)
	}
}

// doubtHeaderOfCategories doubts a header that would be a valid row too, as unknown categories and missing values allow.
func (t *layout) doubtHeaderOfCategories(header sample) {
	if t.Hints.Header == nil && header.count > 0 && !t.Matched && t.Hints.Features.HasCategories() && appendCells(t, new(rowBlock[float64]), header.line) == nil {
		t.doubtf(header.number, "%s could be a row or a header; %s", quote.Text(header.text), settleHeader)
	}
}

// namesAll reports whether a line has the name of every feature.
func (t *layout) namesAll(l line) bool {
	cells := map[string]bool{}
	for cell := range t.cells(l.text) {
		cells[cell] = true
	}
	return !slices.ContainsFunc(t.Hints.Features, func(f matrix.Feature) bool { return !cells[f.Name] })
}

// allCategories returns the categories of all features, which count as values in telling a row from a header.
func allCategories(features matrix.Features) map[string]bool {
	all := map[string]bool{}
	for _, feature := range features {
		for _, category := range feature.Categories {
			all[strings.TrimSpace(category)] = true
		}
	}
	delete(all, "")
	return all
}

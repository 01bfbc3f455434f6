package text

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unique"

	"github.com/millrace-hpc/millrace/internal/fileio/columns"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/quote"
)

// labelOf returns the label in a cell, which keeps no block in memory.
func (d dialect) labelOf(cell string) string {
	if x, ok := d.number(cell); ok {
		return matrix.Label(x)
	}
	return unique.Make(cell).Value()
}

// ReadLabels reads labels that are one a line, all on one line, or in a table's
// column: the one that is named for them, or the one beside an index.
func ReadLabels(ctx context.Context, r io.Reader) ([]string, error) {
	in := newScanner(r)
	head, err := in.head()
	isComment := commentsAmongLabels(head)
	lines := without(isComment, head)
	if err != nil || len(lines) == 0 {
		return nil, err
	}
	d := dialectOf(lines)
	last := d.sample(lines[len(lines)-1])
	if d.separator == ' ' && slices.ContainsFunc(last.cells, d.isWord) && !strings.HasPrefix(lines[0].text, `"`) {
		d.separator = '\n' // the name of a class may hold spaces
		last = d.sample(last.line)
	}
	if len(lines) == 1 {
		var labels []string
		for cell, err := range d.cells(last.text) {
			if err != nil {
				return nil, &matrix.LineError{Line: last.number, Err: err}
			}
			labels = append(labels, d.labelOf(cell))
		}
		return labels[:last.count], nil
	}

	column, firstLine := d.findLabelColumn(lines, last)
	if column < 0 && last.count > 1 {
		return nil, errors.New(`labels are one a line, or the column of a table that is named "label"`)
	}
	req := &matrix.Request[float64]{
		Rows: matrix.Bound{Size: matrix.MaxSide, Reason: "the limit"},
		Add:  func(*matrix.Chunk[float64]) error { return nil },
	}
	_, err = readRows(ctx, in, req, func(part *rowBlock[float64], l line) error {
		// A label that was lost shows in their number. pandas writes one that is missing as "".
		if l.number < firstLine || isBlank(l.text) && l.text != `""` {
			return nil
		}
		label, count, err := d.cellAt(l.text, max(column, 0))
		switch {
		case isComment(l.text) && (last.count == 1 || count != last.count), isMarked(l.text) && count < last.count:
			return nil
		case err != nil:
			return err
		case count <= column, column < 0 && count > 1:
			return fmt.Errorf("%s has %d cells, where other lines have %d", quote.Text(l.text), count, last.count)
		}
		part.rows, part.labels = part.rows+1, append(part.labels, d.labelOf(label))
		return nil
	})
	return slices.Collect(req.Labels.All()), err
}

// commentsAmongLabels returns what tells a comment. Where labels are words, one may begin with a mark.
func commentsAmongLabels(head []line) func(text string) bool {
	plain := without(isMarked, head)
	if len(plain) > 0 {
		last := dialectOf(plain).sample(plain[len(plain)-1])
		if last.values == len(last.cells) && (last.count == 1 || len(plain) == 1) {
			return isMarked
		}
	}
	return isProse
}

// findLabelColumn returns the column that a header names, or -1, and the line after any header.
// A header is known by its name, or by the numbers below it.
func (d dialect) findLabelColumn(lines []line, last sample) (column, firstLine int) {
	for _, l := range lines[:min(len(lines)-1, maxTitles)] {
		header := d.sample(l)
		if column = d.labelColumnIn(header); column >= 0 {
			if header.padded == last.count-1 {
				column++ // R gives the names of its rows no cell
			}
			return column, l.number + 1
		}
		if header.count == 2 && last.count == 2 && (header.cell(0) == "" || columns.IsIndexName(header.cell(0))) {
			return 1, l.number + 1
		}
		if isMarked(l.text) && header.count != last.count {
			continue
		}
		if header.values > 0 || last.values == 0 || !slices.ContainsFunc(header.cells, d.isWord) {
			break
		}
		firstLine = l.number + 1
	}
	return -1, firstLine
}

// labelColumnIn returns the column that is named "label", or else the first with a name like it, or -1.
func (d dialect) labelColumnIn(header sample) int {
	column, j := -1, 0
	for name := range d.cells(header.text) {
		if name = strings.TrimPrefix(name, "#"); columns.IsLabelName(name) {
			return j
		} else if column < 0 && columns.IsTargetName(name) {
			column = j
		}
		j++
	}
	return column
}

// cellAt returns one cell of a line, and the number of its cells up to the last that is not empty.
func (d dialect) cellAt(text string, column int) (found string, count int, _ error) {
	j := 0
	for cell, err := range d.cells(text) {
		if err != nil {
			return "", 0, err
		}
		if j == column {
			found = cell
		}
		if j++; cell != "" {
			count = j
		}
	}
	return found, count, nil
}

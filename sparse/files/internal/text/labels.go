package text

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"unique"

	"github.com/millrace-hpc/millrace/sparse/files/internal/matrix"
)

// labelOf returns the label in a cell, which keeps no block in memory.
func (d dialect) labelOf(cell string) string {
	if x, err := d.value(cell); err == nil {
		return matrix.Label(x)
	}
	return unique.Make(cell).Value()
}

var labelHeader = regexp.MustCompile(`^(?i:labels?|class(es)?|targets?|y)$`)

// ReadLabels reads labels that are one a line, all on one line, or in a table's
// column: the one that is named for them, or the one beside an index.
func ReadLabels(ctx context.Context, r io.Reader) ([]string, error) {
	in := newScanner(r)
	head, _, err := in.head()
	lines := withoutComments(head)
	if err != nil || len(lines) == 0 {
		return nil, err
	}
	d := dialectOf(lines)
	last, _ := d.cells(nil, lines[len(lines)-1].text)
	if d.separator == ' ' && slices.ContainsFunc(last, d.isWord) {
		d.separator = '\t' // the name of a class may hold spaces
		last, _ = d.cells(nil, lines[len(lines)-1].text)
	}
	if len(lines) == 1 {
		for i, cell := range last {
			last[i] = d.labelOf(cell)
		}
		return last, nil
	}

	// A header is known by its name, or by the numbers below it.
	column, firstLine := -1, lines[0].number
	for i, l := range lines[:min(len(lines)-1, maxTitles)] {
		names, _ := d.cells(nil, l.text)
		at := slices.IndexFunc(names, labelHeader.MatchString)
		if at < 0 && len(names) == 2 && len(last) == 2 && (names[0] == "" || indexName.MatchString(names[0])) {
			at = 1
		}
		if at >= 0 {
			column, firstLine = at, lines[i+1].number
			break
		}
		if slices.ContainsFunc(names, d.isValue) || !slices.ContainsFunc(last, d.isValue) || !slices.ContainsFunc(names, d.isWord) {
			break
		}
		firstLine = lines[i+1].number
	}
	if column < 0 && len(last) > 1 {
		return nil, errors.New(`labels are one a line, or the column of a table that is named "label"`)
	}

	req := &matrix.Request[float64]{
		Rows: matrix.Bound{Size: matrix.MaxSide, Reason: "the limit"},
		Add:  func(*matrix.Chunk[float64]) error { return nil },
		Warn: func(error) {}, // a label that was lost shows in their number
	}
	_, err = readRows(ctx, in, req, func() rowParser[float64] {
		return func(part *rowBlock[float64], l line) error {
			cells, err := d.cells(nil, l.text)
			switch {
			case l.number < firstLine || err == nil && len(cells) == 0:
				return nil
			case err != nil:
				return err
			case len(cells) <= column, column < 0 && len(cells) > 1:
				return fmt.Errorf("%s has %d cells, where other lines have %d", quote(l.text), len(cells), len(last))
			}
			part.rows, part.labels = part.rows+1, append(part.labels, d.labelOf(cells[max(column, 0)]))
			return nil
		}
	})
	return slices.Collect(req.Labels.All()), err
}

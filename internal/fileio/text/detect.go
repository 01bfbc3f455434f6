package text

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/columns"
	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/sparse"
)

// sampleLines is how many lines of data decide a file's format and layout.
const sampleLines = 64

// ErrTableOrTriplets refuses text that makes sense as either.
var ErrTableOrTriplets = matrix.Ambiguousf("it could be a table, with one row a line, or triplets of row, column and value; " +
	"set Options.Format to Table, or set Options.Format to Triplets")

// Read reads a matrix in the format that req names, or else the one that its
// first lines show. Matrix Market is always known by its banner.
func Read[T sparse.Float](ctx context.Context, r io.Reader, req *matrix.Request[T]) error {
	in := newScanner(r)
	head, err := in.head()
	if err != nil {
		return err
	}
	format, doubt := detect(head, req.Hints)
	switch req.Format = format; format {
	case matrix.Table:
		return readTable(ctx, in, head, req)
	case matrix.SVMLight:
		return readSVMLight(ctx, in, head, req)
	}
	if doubt == tableFits {
		return ErrTableOrTriplets
	}
	in.longest = blockSize
	if at := slices.IndexFunc(head, func(l line) bool { return len(l.text) >= in.longest }); at >= 0 {
		return in.tooLong(head[at].number)
	}
	req.MayBeTable = doubt == anyTable
	err = read(ctx, in, req, &syntax{indices: 2, value: true, order: usualOrder, rows: req.Rows, cols: req.Cols, base: req.Base})
	if fault, ok := errors.AsType[*matrix.LineError](err); ok && req.MayBeTable {
		fault.Err = fmt.Errorf("%w; the file was read as triplets, so if it is a table, with one row a line, set Options.Format to Table", fault.Err)
	}
	return err
}

// HasLabels reports whether [Read] would find labels in a file.
func HasLabels(r io.Reader, hints matrix.Hints) bool {
	head, _ := newScanner(r).head()
	format, _ := detect(head, hints)
	if format != matrix.Table {
		return format == matrix.SVMLight
	}
	t, err := layOut(head, hints)
	return err == nil && t.Label >= 0
}

// IsSVMLight reports whether [Read] would take a file for svmlight.
func IsSVMLight(r io.Reader, hints matrix.Hints) bool {
	head, _ := newScanner(r).head()
	return hints.Format == matrix.SVMLight || hints.Format == "" && isSVMLight(head)
}

// A doubt says whether lines that look like triplets could be a table instead.
type doubt int

const (
	noTable   doubt = iota
	anyTable        // they could, but no width is known that would speak for it
	tableFits       // they are also a table of inputs with the right width
)

// detect returns the format of a file that opens with head.
func detect(head []line, hints matrix.Hints) (matrix.Format, doubt) {
	switch {
	case slices.ContainsFunc(head, func(l line) bool { return isBanner(l.text) }):
		return matrix.Triplets, noTable
	case hints.Format != "":
		return hints.Format, noTable
	case isSVMLight(head):
		return matrix.SVMLight, noTable
	case hints.LabelColumn != "", len(hints.SkipColumns) > 0, hints.Header != nil, len(hints.Columns) > 0, len(hints.Keep) > 0, hints.Features.HasCategories():
		return matrix.Table, noTable
	}
	if _, found := findNamedHeader(head, hints); found {
		return matrix.Table, noTable
	}
	hints.Features = nil // a table under other names is still a table, and gets an error that says so

	var header fields
	var rows []fields
	var counts []int
	named := false
	for _, l := range head {
		switch f := split(opening(l.text)); {
		case f.count == 0:
		case len(rows) == 0 && (isTitle(opening(l.text), 3) || !slices.ContainsFunc(f.kept(), isNumber)):
			_, names := namedOrder(f)
			header, named = f, named || names
		default:
			rows, counts = append(rows, f), append(counts, f.count)
		}
	}
	if len(rows) > 0 && !named && commonest(counts) != 3 {
		return matrix.Table, noTable
	}

	table, err := layOut(head, hints)
	fits := err == nil && hints.Labelled && table.Width() == hints.Width
	switch {
	case len(rows) == 0 && !named && (err == nil || header.count > 3):
		return matrix.Table, noTable
	case named && fits && isWiderThanTriplets(table, head):
		return matrix.Triplets, tableFits
	case named, len(rows) == 0:
		return matrix.Triplets, noTable
	case fits && (table.Count != 3 || table.Label >= 0), err == nil && table.indexed:
		return matrix.Table, noTable
	}
	return detectThree(header, rows, fits, hints)
}

// isWiderThanTriplets reports whether a table has more than three columns besides pandas's index, and a valid first row.
func isWiderThanTriplets(t *layout, head []line) bool {
	return (t.Count > 4 || t.Count == 4 && !t.indexed) && appendCells(t, new(rowBlock[float64]), head[t.firstRow-head[0].number]) == nil
}

// detectThree decides between triplets and a table of three columns, which fits or does not.
func detectThree(header fields, rows []fields, fits bool, hints matrix.Hints) (matrix.Format, doubt) {
	// Triplets that count from the wrong base are still triplets, and get an error that says so.
	fractional, valid, fromZero := 0, true, false
	places := map[[2]float64]bool{}
	for _, f := range rows {
		row, rowErr := parseNumber(f.at[0])
		col, colErr := parseNumber(f.at[1])
		if rowErr != nil || colErr != nil || min(row, col) < 0 || row != math.Trunc(row) || col != math.Trunc(col) {
			fractional++
		}
		place := [2]float64{row, col}
		valid = valid && !places[place] && (hints.Width == 0 || col <= float64(hints.Width))
		places[place], fromZero = true, fromZero || min(row, col) < float64(hints.Base)
	}
	valid = valid && fractional == 0
	// The names of features, unlike those of a row, a column and a value.
	features := header.count == 3 && !slices.ContainsFunc(header.kept(), func(name string) bool {
		_, known := roles[strings.ToLower(name)]
		return known && len(name) > 1
	})
	switch {
	case hints.Width > 3:
		return matrix.Triplets, noTable
	case 2*fractional > len(rows),
		features && (!valid || slices.ContainsFunc(header.kept(), columns.IsLabelName)),
		hints.Checked && hints.Width == 3 && (!valid || fromZero): // an output, to which no option applies
		return matrix.Table, noTable
	case fits:
		return matrix.Triplets, tableFits
	case hints.Width == 0 || features:
		return matrix.Triplets, anyTable
	}
	return matrix.Triplets, noTable
}

// commonest returns the number that occurs most often, and of several the first.
func commonest(numbers []int) (most int) {
	times := map[int]int{}
	for _, n := range numbers {
		times[n]++
	}
	best := 0
	for _, n := range numbers {
		if times[n] > best {
			most, best = n, times[n]
		}
	}
	return most
}

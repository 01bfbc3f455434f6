package text

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files/internal/matrix"
)

// sampleLines is how many lines of data decide a file's format and layout.
const sampleLines = 64

// Read reads a matrix in the format that req names, or else the one that its
// first lines show. Matrix Market is always known by its banner.
func Read[T sparse.Float](ctx context.Context, r io.Reader, req *matrix.Request[T]) error {
	in := newScanner(r)
	head, whole, err := in.head()
	if err != nil {
		return err
	}
	format, doubt := detect(head, whole, req.Hints)
	switch req.Format = format; format {
	case matrix.Table:
		if doubt {
			req.Warn(errors.New("read as a table, with one row a line; if it is triplets, give --format triplets"))
		}
		return readTable(ctx, in, head, req)
	case matrix.SVMLight:
		return readSVMLight(ctx, in, head, req)
	}
	in.longest = blockSize
	if at := slices.IndexFunc(head, func(l line) bool { return len(l.text) >= in.longest }); at >= 0 {
		return in.tooLong(head[at].number)
	}
	err = read(ctx, in, req, &syntax{indices: 2, value: true, order: usualOrder, rows: req.Rows, cols: req.Cols, base: req.Base})
	if !doubt {
		return err
	}
	const remedy = "if it is a table, with one row a line, give --format table"
	if fault, ok := errors.AsType[*matrix.LineError](err); ok {
		fault.Err = fmt.Errorf("%w; the file was read as triplets, so %s", fault.Err, remedy)
	} else if err == nil {
		req.Warn(errors.New("read as triplets of row, column and value; " + remedy))
	}
	return err
}

// HasLabels reports whether [Read] would find labels in a file.
func HasLabels(r io.Reader, hints matrix.Hints) bool {
	head, whole, _ := newScanner(r).head()
	format, _ := detect(head, whole, hints)
	if format != matrix.Table {
		return format == matrix.SVMLight
	}
	t, err := layOut(head, hints, func(error) {})
	return err == nil && t.label >= 0
}

// detect returns the format of a file that opens with head, and whether it could
// be either triplets or a table. whole says that nothing follows head.
func detect(head []line, whole bool, hints matrix.Hints) (_ matrix.Format, doubt bool) {
	if slices.ContainsFunc(head, func(l line) bool { return isBanner(l.text) }) {
		return matrix.Triplets, false
	}
	if hints.Format != "" {
		return hints.Format, false
	}
	if isSVMLight(head) {
		return matrix.SVMLight, false
	}
	if hints.LabelColumn != "" {
		return matrix.Table, false
	}

	var header fields
	var rows []fields
	var counts []int
	named := false
	for _, l := range head {
		switch f := split(l.text); {
		case f.count == 0:
		case len(rows) == 0 && (isTitle(l.text, 3) || !slices.ContainsFunc(f.kept(), isNumber)):
			_, names := namedOrder(f)
			header, named = f, named || names
		default:
			rows, counts = append(rows, f), append(counts, f.count)
		}
	}
	switch {
	case len(rows) == 0 && header.count > 3 && !named:
		return matrix.Table, false
	case len(rows) == 0:
		return matrix.Triplets, false
	case named:
		return matrix.Triplets, header.count == hints.Width && header.count > 3
	case commonest(counts) != 3:
		return matrix.Table, false
	}
	return detectThree(header, rows, whole, hints)
}

// detectThree decides between triplets and a table of three columns. A file that
// makes sense as triplets is triplets.
func detectThree(header fields, rows []fields, whole bool, hints matrix.Hints) (_ matrix.Format, doubt bool) {
	fractional, valid, lastRow := 0, true, 0.0
	places, used := map[[2]float64]bool{}, map[float64]bool{}
	for _, f := range rows {
		row, rowErr := parseNumber(f.at[0])
		col, colErr := parseNumber(f.at[1])
		if rowErr != nil || colErr != nil || min(row, col) < 0 || row != math.Trunc(row) || col != math.Trunc(col) {
			fractional++
		}
		base, place := float64(hints.Base), [2]float64{row, col}
		valid = valid && !places[place] && min(row, col) >= base && (hints.Width == 0 || col-base < float64(hints.Width))
		places[place], used[row], lastRow = true, true, max(lastRow, row)
	}
	// The names of features, unlike those of a row, a column and a value.
	features := header.count > 1 && !slices.ContainsFunc(header.kept(), func(name string) bool {
		_, known := roles[strings.ToLower(name)]
		return known && len(name) > 1
	})
	fits := hints.Width == 3 || hints.Width < 3 && features || hints.Width == 0 && !valid
	mostlyEmpty := whole && hints.Width == 3 && header.count == 3 && !hints.Counted && float64(2*len(used)) < lastRow
	switch {
	case hints.Width > 3:
		return matrix.Triplets, false
	case 2*fractional > len(rows),
		hints.Width == 3 && !hints.Labelled && (!valid || fractional > 0): // an output, to which no flag applies
		return matrix.Table, false
	case features && (!valid || fractional > 0 || mostlyEmpty):
		return matrix.Table, !slices.ContainsFunc(header.kept(), isLabelName)
	}
	return matrix.Triplets, fits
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

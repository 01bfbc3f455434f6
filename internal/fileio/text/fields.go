package text

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/sparse"
)

// The fields of a line, of which only the first few are kept.
type fields struct {
	at     [8]string
	count  int
	commas bool // they were separated by commas
}

func (f *fields) kept() []string { return f.at[:min(f.count, len(f.at))] }

func isQuoteOrSpace(r rune) bool { return r == '"' || r == '\'' || unicode.IsSpace(r) }

// cellError matches what a spreadsheet saves of a failed formula.
var cellError = regexp.MustCompile(`^#(N/A|NAME\?|(REF|VALUE|NUM|NULL|DIV/0)!)`)

// split returns the fields of a line. A blank line or a comment has none.
//
// Unlike a table's, each line has a separator of its own, but only one, so that "1 2,5" is not
// taken for three fields. The empty cells with which spreadsheets pad a row are dropped.
func split(line string) (f fields) {
	// A # within a field, as in Windows's 1.#INF, starts no comment.
	if at := strings.IndexByte(line, '#'); at > 0 && unicode.IsSpace(rune(line[at-1])) && !cellError.MatchString(line[at:]) {
		line = line[:at]
	}
	line = strings.TrimFunc(line, func(r rune) bool { return r == ',' || r == ';' || isQuoteOrSpace(r) })
	if line == "" || line[0] == '%' || strings.HasPrefix(line, "//") || line[0] == '#' && !cellError.MatchString(line) {
		return f
	}
	d := dialect{separator: ' '}
	if strings.Contains(line, ";") {
		d.separator = ';'
	} else if before, _, found := strings.Cut(line, ","); found && !strings.Contains(strings.TrimSpace(before), "\t") && !spacedNumbers(before) {
		d.separator, f.commas = ',', true
	}
	for more := true; more; f.count++ {
		var field string
		if field, line, more = d.cutAtSeparator(line); f.count < len(f.at) {
			f.at[f.count] = strings.TrimFunc(field, isQuoteOrSpace)
		}
	}
	return f
}

// spacedNumbers reports whether s is a number followed by more, as in "1 2 0".
func spacedNumbers(s string) bool {
	first, _, more := strings.Cut(strings.TrimSpace(s), " ")
	return more && isNumber(first)
}

func isNumber(s string) bool {
	_, err := parseNumber(s)
	return err == nil
}

// parseNumber gives an infinity for a number that is too large.
func parseNumber(s string) (float64, error) {
	x, err := strconv.ParseFloat(s, 64)
	if strings.Contains(s, "_") { // Go's digit separator
		return 0, strconv.ErrSyntax
	}
	if errors.Is(err, strconv.ErrRange) {
		err = nil
	}
	return x, err
}

// A syntax says what each data line of a file holds.
type syntax struct {
	indices int  // 2 for row and column, 1 for a row alone, or 0
	value   bool // if there is none, it is 1
	// order lists the field of the row, the column and the value, and others
	// counts the further fields that a header names.
	others     int
	order      [3]int
	rows, cols matrix.Bound
	base       int
	fixedBase  bool // the format sets the base, so that no flag changes it
}

var usualOrder = [3]int{0, 1, 2}

func (s *syntax) fieldCount() int {
	if s.value {
		return s.indices + 1
	}
	return s.indices
}

// parseLine reads the entry on a line that has fields.
func parseLine[T sparse.Float](s *syntax, line string, f fields) (row, col int32, value T, err error) {
	if f.count != s.fieldCount()+s.others {
		return 0, 0, 0, s.wrongCount(line, f)
	}
	if s.indices > 0 {
		row, err = s.parseIndex("row", f.at[s.order[0]], s.rows)
	}
	if s.indices > 1 && err == nil {
		col, err = s.parseIndex("column", f.at[s.order[1]], s.cols)
	}
	if !s.value || err != nil {
		return row, col, 1, err
	}

	value, err = parseValue[T](f.at[s.order[s.indices]])
	return row, col, value, err
}

func parseValue[T sparse.Float](field string) (T, error) {
	x, err := parseNumber(field)
	switch {
	case err != nil:
		err = notANumber("value", field)
	case !matrix.Finite(T(x)):
		err = fmt.Errorf("the value %s", matrix.NotFinite(x))
	}
	return T(x), err
}

func (s *syntax) wrongCount(line string, f fields) error {
	if s.others > 0 {
		return fmt.Errorf("%s has %d fields, and the header has %d", quote.Text(line), f.count, s.fieldCount()+s.others)
	}
	want := []string{"row", "column"}[:s.indices]
	if s.value {
		want = append(want, "value")
	}
	if f.count < len(want) {
		return fmt.Errorf("incomplete line: %s has %d of the fields %s", quote.Text(line), f.count, strings.Join(want, ", "))
	}
	problem := fmt.Sprintf("%s has %d fields, not %d (%s)", quote.Text(line), f.count, len(want), strings.Join(want, ", "))
	switch {
	case f.commas && s.value && f.count == len(want)+1:
		problem += "; if the last comma is a decimal comma, save the file with decimal points"
	case f.count > len(want)+1 && s.value:
		problem += "; if the file is a dense table, set Options.Format to Table"
	}
	return errors.New(problem)
}

func (s *syntax) parseIndex(noun, field string, bound matrix.Bound) (int32, error) {
	x, err := parseNumber(field)
	last := s.base + bound.Size - 1
	switch {
	case err != nil:
		return 0, notANumber(noun, field)
	case x != math.Trunc(x):
		return 0, fmt.Errorf("%s %s is not a whole number", noun, quote.Text(field))
	case x >= float64(s.base) && x <= float64(last):
		return int32(x - float64(s.base)), nil
	case x == 0 && s.base == 1 && !s.fixedBase:
		return 0, fmt.Errorf("found %s 0, but indices start at 1; if this file counts from 0, set Options.ZeroBased", noun)
	}
	reason := bound.Reason
	if x == float64(last+1) && s.base == 0 && !s.fixedBase {
		reason += "; Options.ZeroBased applies to every triplet file"
	}
	return 0, fmt.Errorf("%s %.15g is outside %d..%d (%s)", noun, x, s.base, last, reason)
}

var commaInNumber = regexp.MustCompile(`^[-+]?[\d.]*,[\d,.]+([eE][-+]?\d+)?$`)

func notANumber(noun, field string) error {
	if commaInNumber.MatchString(field) {
		return fmt.Errorf("%s %s has a decimal comma or a thousands separator; save the file with decimal points and no grouping", noun, quote.Text(field))
	}
	return fmt.Errorf("%s %s is not a number", noun, quote.Text(field))
}

package text

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/sparse"
)

// maxTitles is the most lines, other than comments, that may precede the data.
const maxTitles = 10

// ReadRows reads 1-based rows, one a line, as a matrix of one column. Like
// [Read], it also takes Matrix Market.
func ReadRows[T sparse.Float](ctx context.Context, r io.Reader, req *matrix.Request[T]) error {
	return read(ctx, newScanner(r), req, &syntax{indices: 1, order: usualOrder, rows: req.Rows, base: 1, fixedBase: true})
}

// read reads triplets or rows, or Matrix Market if the text opens with its banner.
func read[T sparse.Float](ctx context.Context, in *scanner, req *matrix.Request[T], s *syntax) error {
	header := ""
	for titles := 0; ; {
		line, number, err := in.peek()
		switch {
		case errors.Is(err, io.EOF) && titles > 0:
			return errors.New("the file has text but no line of numbers")
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case isBanner(line):
			return readMarket(ctx, in, req)
		}

		if f := split(line); f.count > 0 {
			if titles++; titles > maxTitles || !isTitle(line, s.fieldCount()) {
				s.follow(header, line)
				err := readBody(ctx, in, s, req.Add, req.Warn)
				if fault, ok := errors.AsType[*matrix.LineError](err); ok && fault.Line == number && longerWord.MatchString(line) {
					fault.Err = fmt.Errorf("%w; if this line is a title, begin it with #", fault.Err)
				}
				return err
			}
			if _, named := namedOrder(f); named && s.value {
				header = line
			}
		}
		in.skip(line)
	}
}

var (
	titleWord   = regexp.MustCompile(`[^\s,;"']+`)
	missingWord = regexp.MustCompile(`^(?i:NA|N/A|null|none)$`)
	longerWord  = regexp.MustCompile(`\pL{3}`)
)

// isTitle reports whether a line is a title or a header, and could not be a
// data line of so many fields with some of them damaged. A line in doubt is
// taken for data, where it gets an error.
func isTitle(line string, fieldCount int) bool {
	if strings.ContainsFunc(line, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }) {
		return false
	}
	words := titleWord.FindAllString(line, -1)
	numbers := 0
	for _, word := range words {
		if isNumber(word) || missingWord.MatchString(word) {
			numbers++
		}
	}
	opensWithLetter := func(word string) bool { return unicode.IsLetter([]rune(word)[0]) }
	switch {
	case len(words) == 0 || !opensWithLetter(words[0]) || isNumber(words[0]):
		return false
	case !strings.ContainsFunc(line, unicode.IsDigit):
		return numbers == 0 // no NaN or NA
	case numbers == 0 && len(words) == fieldCount && fieldCount > 1: // "V1 V2 V3"
		return !slices.ContainsFunc(words, func(word string) bool { return !opensWithLetter(word) })
	case numbers >= fieldCount,
		len(words) == fieldCount && isNumber(words[len(words)-1]),
		numbers > 0 && !strings.Contains(strings.TrimSpace(line), " "): // cells, not prose
		return false
	}
	return longerWord.MatchString(line) && 2*numbers <= len(words)
}

// roles maps the usual names of columns to 0 for the row, 1 for the column and
// 2 for the value.
var roles = map[string]int{
	"row": 0, "rows": 0, "i": 0, "source": 0, "src": 0, "from": 0,
	"column": 1, "columns": 1, "col": 1, "cols": 1, "j": 1, "target": 1, "dst": 1, "to": 1,
	"value": 2, "values": 2, "val": 2, "v": 2, "weight": 2, "w": 2, "data": 2, "x": 2,
}

// namedOrder returns the fields of the row, the column and the value, if a
// header names each of them once.
func namedOrder(header fields) (order [3]int, named bool) {
	var names [3]int
	for at, name := range header.at[:len(header.at)-1] { // which leaves room for a row label
		if role, known := roles[strings.ToLower(name)]; known {
			order[role] = at
			names[role]++
		}
	}
	return order, names == [3]int{1, 1, 1}
}

var emptyFirstCell = regexp.MustCompile(`^("")?[,;\t]`)

// follow takes the order of the fields from a header, if there is one.
func (s *syntax) follow(header, firstLine string) {
	f := split(header)
	order, named := namedOrder(f)
	if !named {
		return
	}
	s.order, s.others = order, f.count-len(order)
	// pandas and R save a label before each row, under no name.
	if emptyFirstCell.MatchString(header) && !emptyFirstCell.MatchString(firstLine) {
		s.order, s.others = [3]int{order[0] + 1, order[1] + 1, order[2] + 1}, s.others+1
	}
}

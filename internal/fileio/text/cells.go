package text

import (
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/millrace-hpc/millrace/internal/quote"
)

// A dialect is how a table writes its cells.
type dialect struct {
	separator    byte // a space stands for any run of white space, and a line feed for none
	decimalComma bool
}

var (
	quoted       = regexp.MustCompile(`"[^"]*"`)
	decimalComma = regexp.MustCompile(`^[-+]?\d*,\d+([eE][-+]?\d+)?$`)
	grouped      = regexp.MustCompile(`^[-+]?[1-9]\d{0,2},\d{3}$`)
	missingCell  = regexp.MustCompile(`^(?i:|NA|N/A|null|none|\?|-|#+)$`)
)

// dialectOf takes the separator that most lines have. Ids and labels may hold others,
// so of several it takes the one that gives the most numbers.
func dialectOf(lines []line) dialect {
	d, most := dialect{separator: ' '}, -1
	for _, separator := range []byte("\t;|,") {
		with, values := 0, 0
		for _, l := range lines {
			if strings.IndexByte(quoted.ReplaceAllString(strings.TrimSpace(opening(l.text)), ""), separator) >= 0 {
				with++
				values += dialect{separator: separator}.sample(line{text: opening(l.text)}).values
			}
		}
		common := 2*with > len(lines) || with > 0 && len(lines) <= maxTitles && strings.IndexByte(lines[len(lines)-1].text, separator) >= 0
		// Cutting decimal commas apart gives more numbers too, but not twice as many.
		if common && (most < 0 || values > 2*most) {
			d.separator, most = separator, values
		}
	}
	if most < 0 && isOneColumn(lines) {
		d.separator = '\n'
	}
	d.decimalComma = d.showsDecimalComma(lines, nil)
	return d
}

// showsDecimalComma reports whether some number has a comma that is no thousands separator, and none has a point.
// ignores may be nil.
func (d dialect) showsDecimalComma(lines []line, ignores func(column int) bool) (shown bool) {
	for _, l := range lines {
		seen := 0
		for cell := range d.cells(l.text) {
			if seen++; seen > sampleCells {
				break
			}
			if ignores != nil && ignores(seen-1) {
				continue
			}
			if strings.Contains(cell, ".") && isNumber(cell) {
				return false
			}
			shown = shown || strings.Contains(cell, ",") && decimalComma.MatchString(cell) && !grouped.MatchString(cell)
		}
	}
	return shown
}

// isOneColumn reports whether any spaces in some lines are those of a title or a name.
func isOneColumn(lines []line) bool {
	spaced := func(l line) bool { return strings.ContainsFunc(strings.TrimSpace(opening(l.text)), unicode.IsSpace) }
	return !slices.ContainsFunc(lines[len(lines)/2:], spaced)
}

// opening returns as much of a line as it takes to tell what kind of line it is.
func opening(text string) string { return text[:min(len(text), 1024)] }

var errQuote = errors.New("a quote is out of place, or a cell holds a line break; remove those, or save the table as Parquet")

// cells yields the cells of a line, without their quotes and the space around them. It
// keeps no list of them, as package csv would, since a line may have millions.
func (d dialect) cells(text string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if d.separator == ' ' {
			text = strings.TrimSpace(text)
		}
		for more := true; more; {
			var cell string
			var err error
			if cell, text, more, err = d.cutCell(text); !yield(cell, err) {
				return
			}
		}
	}
}

// cutCell returns the first cell of some text, and what follows its separator if it has one.
func (d dialect) cutCell(text string) (cell, rest string, more bool, _ error) {
	cell, rest, more = d.cutAtSeparator(text)
	if !strings.HasPrefix(cell, `"`) {
		return cell, rest, more, nil
	}
	// The cell ends at the first quote that is not doubled.
	text = text[strings.IndexByte(text, '"')+1:]
	for end := 0; ; end += len(`""`) {
		next := strings.IndexByte(text[end:], '"')
		if next < 0 {
			return "", "", false, errQuote
		}
		if end += next; strings.HasPrefix(text[end:], `""`) {
			continue
		}
		stray, rest, more := d.cutAtSeparator(text[end+1:])
		if stray != "" {
			return "", "", false, errQuote
		}
		return strings.TrimSpace(strings.ReplaceAll(text[:end], `""`, `"`)), rest, more, nil
	}
}

func (d dialect) cutAtSeparator(text string) (cell, rest string, more bool) {
	if d.separator == ' ' {
		plain := 0
		for plain < len(text) && isVisibleASCII(text[plain]) {
			plain++
		}
		if plain+1 < len(text) && (text[plain] == ' ' || text[plain] == '\t') && isVisibleASCII(text[plain+1]) {
			return text[:plain], text[plain+1:], true // the usual case, which needs no runes decoded
		}
		if at := strings.IndexFunc(text[plain:], unicode.IsSpace); at >= 0 {
			return text[:plain+at], strings.TrimLeftFunc(text[plain+at:], unicode.IsSpace), true
		}
	} else if at := strings.IndexByte(text, d.separator); at >= 0 {
		return strings.TrimSpace(text[:at]), text[at+1:], true
	}
	return strings.TrimSpace(text), "", false
}

func isVisibleASCII(b byte) bool { return '!' <= b && b <= '~' }

// number reads a cell. True and false are 1 and 0, as in pandas's dummy columns.
func (d dialect) number(cell string) (_ float64, ok bool) {
	switch {
	case len(cell) == 1 && cell[0]-'0' < 10:
		return float64(cell[0] - '0'), true
	case d.decimalComma && strings.Contains(cell, "."):
		return 0, false
	case d.decimalComma:
		cell = strings.Replace(cell, ",", ".", 1)
	}
	if x, err := parseNumber(cell); err == nil {
		return x, true
	}
	if strings.EqualFold(cell, "true") {
		return 1, true
	}
	return 0, strings.EqualFold(cell, "false")
}

// isMissing reports whether a cell is one of those that pandas reads as a missing value.
func isMissing(cell string) bool {
	switch cell {
	case "", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "-NaN", "-nan", "NULL", "null", "None":
		return true
	}
	return false
}

// noNumber says why a cell is not a number.
func (d dialect) noNumber(cell string) error {
	switch {
	case cell == "":
		return errors.New("the cell is empty; fill in missing values as you did in training")
	case d.decimalComma && strings.Contains(cell, "."):
		return fmt.Errorf("%s has a point, where other numbers have a decimal comma; save the file with decimal points and no grouping", quote.Text(cell))
	}
	return notANumber("the value", cell)
}

// isValue reports whether a cell is meant as a number, even if it can't be read.
func (d dialect) isValue(cell string) bool {
	_, ok := d.number(cell)
	return ok || isNumber(cell) || strings.Contains(cell, ",") && commaInNumber.MatchString(cell)
}

// isWord reports whether a cell is text, and neither a number nor a missing one.
func (d dialect) isWord(cell string) bool {
	return !d.isValue(cell) && !missingCell.MatchString(cell) && !cellError.MatchString(cell)
}

// sampleCells is how many cells of a line are enough to tell a row from a header.
const sampleCells = 1024

// A sample is a line of a table, with its first cells.
type sample struct {
	line
	// count leaves out the empty cells with which spreadsheets pad a row, and padded includes them.
	count, padded int
	cells         []string
	values        int // among cells
}

// sample gives no cells for a line that has a misplaced quote, which gets its error when it is read.
func (d dialect) sample(l line) sample {
	s := sample{line: l}
	for cell, err := range d.cells(l.text) {
		if err != nil {
			return sample{line: l}
		}
		if s.padded++; cell != "" {
			s.count = s.padded
		}
		if len(s.cells) < sampleCells {
			s.cells = append(s.cells, cell)
			if d.isValue(cell) {
				s.values++
			}
		}
	}
	s.cells = s.cells[:min(len(s.cells), s.count)]
	return s
}

// cell returns "" for a column that the sample lacks.
func (s sample) cell(j int) string {
	if j >= len(s.cells) {
		return ""
	}
	return s.cells[j]
}

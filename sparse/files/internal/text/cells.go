package text

import (
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A dialect is how a table writes its cells.
type dialect struct {
	separator    rune // a space stands for any run of white space
	decimalComma bool
}

var (
	quoted       = regexp.MustCompile(`"[^"]*"`)
	decimalComma = regexp.MustCompile(`^[-+]?\d*,\d+([eE][-+]?\d+)?$`)
	grouped      = regexp.MustCompile(`^[-+]?[1-9]\d{0,2},\d{3}$`)
	missingCell  = regexp.MustCompile(`^(?i:|NA|N/A|null|none|\?|-|#.*)$`)
)

// dialectOf takes the separator that most lines have. A comma is a decimal one
// only if some number shows that it is no thousands separator, and none has a point.
func dialectOf(lines []line) dialect {
	d := dialect{separator: ' '}
	for _, separator := range "\t;|," {
		with := 0
		for _, l := range lines {
			if strings.ContainsRune(quoted.ReplaceAllString(strings.TrimSpace(l.text[:min(len(l.text), 1024)]), ""), separator) {
				with++
			}
		}
		if 2*with > len(lines) || with > 0 && len(lines) <= maxTitles && strings.ContainsRune(lines[len(lines)-1].text, separator) {
			d.separator = separator
			break
		}
	}
	for _, l := range lines {
		cells, _ := d.cells(nil, l.text)
		for _, cell := range cells {
			if strings.Contains(cell, ".") && isNumber(cell) {
				return dialect{separator: d.separator}
			}
			d.decimalComma = d.decimalComma || strings.Contains(cell, ",") && decimalComma.MatchString(cell) && !grouped.MatchString(cell)
		}
	}
	return d
}

// cells splits a line into the memory of dst. The empty cells with which
// spreadsheets pad a row are dropped.
func (d dialect) cells(dst []string, text string) ([]string, error) {
	cells := dst[:0]
	switch {
	case strings.Contains(text, `"`):
		r := csv.NewReader(strings.NewReader(strings.Trim(text, " \r")))
		r.Comma, r.TrimLeadingSpace = d.separator, d.separator != '\t'
		var err error
		if cells, err = r.Read(); err != nil {
			return nil, errors.New("a quote is out of place, or a cell holds a line break")
		}
	case d.separator == ' ':
		cells = slices.AppendSeq(cells, strings.FieldsSeq(text))
	default:
		cells = slices.AppendSeq(cells, strings.SplitSeq(text, string(d.separator)))
	}
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(cell)
	}
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	return cells, nil
}

// value reads a cell. True and false are 1 and 0, as in pandas's dummy columns.
func (d dialect) value(cell string) (float64, error) {
	number := cell
	if d.decimalComma {
		if strings.Contains(cell, ".") {
			return 0, fmt.Errorf("%s has a point, where other numbers have a decimal comma; save the file with decimal points and no grouping", quote(cell))
		}
		number = strings.Replace(cell, ",", ".", 1)
	}
	switch x, err := parseNumber(number); {
	case err == nil:
		return x, nil
	case strings.EqualFold(cell, "true"):
		return 1, nil
	case strings.EqualFold(cell, "false"):
		return 0, nil
	case cell == "":
		return 0, errors.New("the cell is empty; fill in missing values as you did in training")
	}
	return 0, notANumber("the value", cell)
}

// isWord reports whether a cell is text, and neither a number nor a missing one.
func (d dialect) isWord(cell string) bool {
	_, err := d.value(cell)
	return err != nil && !missingCell.MatchString(cell) && !commaInNumber.MatchString(cell) && !isNumber(cell)
}

// isComment reports whether a line is blank or a comment.
func isComment(text string) bool {
	text = strings.TrimSpace(text)
	return text == "" || text[0] == '%' || strings.HasPrefix(text, "//") || text[0] == '#' && !cellError.MatchString(text)
}

// withoutComments returns the lines that have data, titles or names.
func withoutComments(lines []line) []line {
	return slices.DeleteFunc(slices.Clone(lines), func(l line) bool { return isComment(l.text) || strings.Trim(l.text, ",;\t\r ") == "" })
}

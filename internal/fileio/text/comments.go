package text

import (
	"slices"
	"strings"
)

// cutMark returns what follows the mark with which a comment begins, if a line has one.
// An id or a label may begin with such a mark too, so in a table it decides nothing alone.
func cutMark(text string) (rest string, marked bool) {
	text = strings.TrimSpace(text)
	for _, mark := range [...]string{"#", "%", "//"} {
		if strings.HasPrefix(text, mark) {
			return text[len(mark):], !cellError.MatchString(opening(text))
		}
	}
	return "", false
}

func isMarked(text string) bool {
	_, marked := cutMark(text)
	return marked
}

// isProse reports whether a line has a mark with space or nothing after it, as ids seldom do.
func isProse(text string) bool {
	rest, marked := cutMark(text)
	rest = strings.TrimLeft(rest, "#%/")
	return marked && (rest == "" || rest[0] == ' ')
}

// isBlank reports whether a line has nothing but space and empty cells.
func isBlank(text string) bool { return strings.Trim(strings.TrimSpace(text), ",;|\t\" ") == "" }

// without returns the first lines that are neither blank nor comments.
func without(isComment func(text string) bool, lines []line) (kept []line) {
	for _, l := range lines {
		if len(kept) < sampleLines && !isBlank(l.text) && !isComment(l.text) {
			kept = append(kept, l)
		}
	}
	return kept
}

// tableLines returns the lines from which to tell a table's layout. Marked lines are among
// them only if there are too few others, as when every id begins with #.
func tableLines(head []line) []line {
	plain := without(isMarked, head)
	d := dialectOf(plain)
	if len(plain) == 0 {
		d = dialectOf(without(isBlank, head))
	}
	withValues, lastHeading := 0, 0
	for _, l := range plain {
		if d.sample(l).values == 0 {
			lastHeading = l.number
		} else if withValues++; withValues > 1 {
			return plain
		}
	}
	isComment := func(l line) bool {
		s := d.sample(l)
		return l.number < lastHeading || s.values == 0 || isProse(l.text) && (d.separator == ' ' || 2*s.values < s.count-1)
	}
	return without(isBlank, slices.DeleteFunc(slices.Clone(head), func(l line) bool { return isMarked(l.text) && isComment(l) }))
}

// isRow reports whether a marked line is a row whose id, label or category begins with the mark. A row
// that is damaged counts too, so that it gets an error.
func (t *layout) isRow(l line) bool {
	if !t.mayHoldText(0) {
		return false
	}
	s, words, others := t.sample(l), 0, 0
	for j, cell := range s.cells {
		switch {
		case t.IsSpare(j):
		case t.isWord(cell) && (j >= t.Count || !t.mayHoldText(j)):
			words++
		default:
			others++
		}
	}
	whole := s.count <= t.Count && s.padded >= t.Count
	if isProse(l.text) {
		return whole && others > words
	}
	return others >= words && (whole || others > 0) || s.padded == 0 && t.separator != ' ' && strings.IndexByte(l.text, t.separator) >= 0
}

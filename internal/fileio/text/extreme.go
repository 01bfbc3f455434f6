package text

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
)

// An extremeHeader is the line with which the Extreme Classification Repository opens a file of
// svmlight: the numbers of rows, features and labels. Its indices count from 0.
type extremeHeader struct {
	line           int // or 0 if there is none
	rows, features int
}

var threeCounts = regexp.MustCompile(`^\s*(\d{1,10})\s+(\d{1,10})\s+\d{1,10}\s*$`)

// findExtremeHeader looks at the first line that is no comment.
func findExtremeHeader(head []line) (h extremeHeader) {
	at := slices.IndexFunc(head, func(l line) bool { return !isBlank(l.text) && !isMarked(l.text) })
	if at < 0 {
		return h
	}
	if counts := threeCounts.FindStringSubmatch(head[at].text); counts != nil {
		h.line = head[at].number
		h.rows, _ = strconv.Atoi(counts[1]) // ten digits fit
		h.features, _ = strconv.Atoi(counts[2])
	}
	return h
}

// bound returns the columns that the header allows, if they are within the caller's.
func (h extremeHeader) bound(cols matrix.Bound, base int) (matrix.Bound, error) {
	if h.features > cols.Size {
		return cols, matrix.Errorf(h.line, "the header says that there are %d features, but %s", h.features, cols.Reason)
	}
	reason := fmt.Sprintf("the header says that there are %d features", h.features)
	if base == 0 {
		reason += "; if they count from 1, set Options.OneBased"
	}
	return matrix.Bound{Size: h.features, Reason: reason}, nil
}

// showsLabelSets reports whether any of the first lines of svmlight has several labels.
func showsLabelSets(head []line) bool {
	return slices.ContainsFunc(head, func(l line) bool {
		label, _, _ := strings.Cut(opening(l.text), " ")
		return !isMarked(label) && strings.Contains(label, ",")
	})
}

// labelsOf returns a row's labels, with commas between them.
func labelsOf(word string) string {
	if !strings.Contains(word, ",") {
		return dialect{}.labelOf(word)
	}
	var labels []string
	for label := range strings.FieldsFuncSeq(word, func(r rune) bool { return r == ',' }) {
		labels = append(labels, dialect{}.labelOf(label))
	}
	return strings.Join(labels, ",")
}

package text

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/millrace-hpc/millrace/sparse"
	"github.com/millrace-hpc/millrace/sparse/files/internal/matrix"
)

// isSVMLight reports whether lines of a label and index:value pairs outnumber
// those of several plain fields.
func isSVMLight(head []line) bool {
	lead := 0
	for _, l := range head {
		text, _, _ := strings.Cut(l.text[:min(len(l.text), 256)], "#")
		words := strings.Fields(text)
		if isComment(text) || len(words) < 2 {
			continue
		}
		index, value, paired := strings.Cut(words[1], ":")
		if paired && !strings.ContainsFunc(words[0], isTitleLetter) && (isNumber(index) || index == "qid") && isNumber(value) {
			lead++
		} else if isNumber(words[0]) || strings.ContainsAny(words[0], ",;") {
			lead--
		}
	}
	return lead > 0
}

// isTitleLetter tells a title such as "Saved 12:30" from a label such as 1e0.
func isTitleLetter(r rune) bool { return unicode.IsLetter(r) && r != 'e' }

// readSVMLight reads lines of a label and index:value pairs, as in LIBSVM. Indices
// count from 1, but scikit-learn writes them from 0, which the first lines may show.
func readSVMLight[T sparse.Float](ctx context.Context, in *scanner, head []line, req *matrix.Request[T]) error {
	s := &syntax{base: req.Base}
	if slices.ContainsFunc(head, func(l line) bool {
		pairs, comment, _ := strings.Cut(l.text, "#")
		return strings.Contains(pairs, " 0:") || strings.Contains(pairs, "\t0:") || strings.Contains(comment, "indices are zero-based")
	}) {
		s.base = 0
	}
	add, widest := req.Add, 0
	req.Add = func(c *matrix.Chunk[T]) error {
		_, cols := c.Extent()
		widest = max(widest, cols)
		return add(c)
	}
	rows, err := readRows(ctx, in, req, func() rowParser[T] {
		return func(part *rowBlock[T], l line) error { return appendPairs(s, req.Cols, part, l.text) }
	})
	if err != nil {
		return err
	}
	stated := slices.ContainsFunc(head, func(l line) bool { return strings.Contains(l.text, "indices are one-based") })
	if s.base == 1 && widest != req.Width && !stated {
		req.Warn(errors.New("its indices are taken to count from 1; if they count from 0, as scikit-learn writes them, give --index-base 0"))
	}
	return req.State(rows, max(widest, req.Width, 1))
}

func appendPairs[T sparse.Float](s *syntax, cols matrix.Bound, part *rowBlock[T], text string) error {
	text, _, _ = strings.Cut(text, "#")
	label, last, first := "", int32(-1), true
	for word := range strings.FieldsSeq(text) {
		index, value, paired := strings.Cut(word, ":")
		if !paired && !first {
			return fmt.Errorf("%s is not index:value", quote(word))
		}
		if first = false; !paired {
			label = word
			continue
		}
		if index == "qid" {
			continue
		}
		col, err := s.parseIndex("index", index, cols)
		if err != nil {
			return err
		}
		x, err := parseValue[T](value)
		if err != nil {
			return err
		}
		if col <= last {
			return fmt.Errorf("index %d follows index %d, and indices must rise", int(col)+s.base, int(last)+s.base)
		}
		last = col
		part.Append(int32(part.rows), col, x)
	}
	part.rows, part.labels = part.rows+1, append(part.labels, dialect{}.labelOf(label))
	return nil
}

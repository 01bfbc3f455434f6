package text

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/sparse"
)

// isSVMLight reports whether lines of a label and index:value pairs outnumber
// those of several plain fields.
func isSVMLight(head []line) bool {
	lead, header := 0, findExtremeHeader(head)
	for _, l := range head {
		text, _, _ := strings.Cut(opening(l.text), "#")
		words := strings.Fields(text)
		if isMarked(text) || len(words) == 0 || l.number == header.line {
			continue
		}
		if len(words) == 1 {
			if header.line == 0 || !strings.Contains(words[0], ":") {
				continue
			}
			words = []string{"", words[0]} // a row with no labels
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

// readSVMLight reads lines of a label and index:value pairs. LIBSVM counts the indices from 1,
// and scikit-learn from 0. Unless an option or a comment says which, they are passed on as they
// are written, until the end shows whether the file holds an index that only one of those allows.
func readSVMLight[T sparse.Float](ctx context.Context, in *scanner, head []line, req *matrix.Request[T]) error {
	base, known := statedBase(head, req.Hints)
	s, cols := &syntax{base: base, fixedBase: !known}, req.Cols
	header := findExtremeHeader(head)
	if header.line > 0 {
		var err error
		if cols, err = header.bound(cols, base); err != nil {
			return err
		}
		known = true
	}
	sets := header.line > 0 || showsLabelSets(head)
	req.LabelSets = sets
	if !known && req.Width > 0 {
		cols.Size, cols.Reason = req.Width+1, req.Cols.Reason+", counted from 0 or from 1"
	}
	add, widest, hasZero := req.Add, 0, false
	req.Add = func(c *matrix.Chunk[T]) error {
		_, width := c.Extent()
		widest, hasZero = max(widest, width), hasZero || !known && slices.Contains(c.Col, 0)
		return add(c)
	}
	rows, err := readRows(ctx, in, req, func(part *rowBlock[T], l line) error {
		// A row with neither labels nor features is written as the space between them.
		if l.number <= header.line || strings.TrimSpace(l.text) == "" && (!sets || l.text != " ") || isMarked(l.text) {
			return nil
		}
		return appendPairs(s, cols, part, l.text)
	})
	switch hasLast := req.Width > 0 && widest > req.Width; {
	case err != nil:
		return err
	case known, widest == 0, hasZero && !hasLast:
	case hasZero:
		return fmt.Errorf("the indices run from 0 to %d, which makes %d features, but %s", widest-1, widest, req.Cols.Reason)
	case hasLast:
		req.Shift, widest = 1, widest-1
	default:
		return matrix.Ambiguousf("its indices could count from 0 or from 1; if scikit-learn wrote it, set Options.ZeroBased, and for LIBSVM's files set Options.OneBased " +
			"(which also applies to any layers in triplets, so if those differ, convert this file first)")
	}
	in.warnIfUnended(req.Warn)
	if header.line > 0 && rows != header.rows {
		return matrix.Errorf(header.line, "the header says that there are %d rows, but the file has %d", header.rows, rows)
	}
	if header.line > 0 {
		return req.State(rows, header.features)
	}
	return req.State(rows, max(widest, req.Width, 1))
}

// statedBase returns the first index, as a comment of scikit-learn's or an option gives it, or else 0.
func statedBase(head []line, hints matrix.Hints) (base int, known bool) {
	for base, name := range []string{"zero", "one"} {
		if slices.ContainsFunc(head, func(l line) bool {
			return isMarked(l.text) && strings.Contains(l.text, "indices are "+name+"-based")
		}) {
			return base, true
		}
	}
	if hints.BaseGiven {
		return hints.Base, true
	}
	return 0, false
}

func appendPairs[T sparse.Float](s *syntax, cols matrix.Bound, part *rowBlock[T], text string) error {
	text, _, _ = strings.Cut(text, "#")
	label, last, first := "", int32(-1), true
	for word := range strings.FieldsSeq(text) {
		index, value, paired := strings.Cut(word, ":")
		if !paired && !first {
			return fmt.Errorf("%s is not index:value", quote.Text(word))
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
	part.rows, part.labels = part.rows+1, append(part.labels, labelsOf(label))
	part.labelSets = part.labelSets || strings.Contains(label, ",")
	return nil
}

package text

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/quote"
	"github.com/millrace-hpc/millrace/sparse"
)

// isBanner also takes one percent sign, which is what printf leaves of two.
func isBanner(line string) bool {
	line = strings.TrimSpace(line)
	return strings.HasPrefix(line, "%") && strings.HasPrefix(strings.ToLower(strings.TrimLeft(line, "%")), "matrixmarket")
}

// A market is the header of a Matrix Market file.
type market struct {
	array, pattern bool
	// mirror multiplies an entry to give the one across the diagonal, and is
	// zero if the matrix has no symmetry.
	mirror              int
	rows, cols, entries int
}

// ReadMarket reads text that must be Matrix Market.
func ReadMarket[T sparse.Float](ctx context.Context, r io.Reader, req *matrix.Request[T]) error {
	for in := newScanner(r); ; {
		line, number, err := in.peek()
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return err
		case isBanner(line):
			return readMarket(ctx, in, req)
		case err != nil || split(line).count > 0:
			return matrix.Errorf(number, "found %s where the %%%%MatrixMarket banner should be", quote.Text(line))
		}
		in.skip(line)
	}
}

func readMarket[T sparse.Float](ctx context.Context, in *scanner, req *matrix.Request[T]) error {
	m, sizeLine, err := readMarketHeader(in)
	if err != nil {
		return err
	}
	if err := req.State(m.rows, m.cols); err != nil {
		return &matrix.LineError{Line: sizeLine, Err: err}
	}

	reason := fmt.Sprintf("line %d says %d × %d", sizeLine, m.rows, m.cols)
	s := &syntax{
		indices: 2, value: !m.pattern, order: usualOrder, base: 1, fixedBase: true,
		rows: matrix.Bound{Size: m.rows, Reason: reason}, cols: matrix.Bound{Size: m.cols, Reason: reason},
	}
	if m.array {
		s.indices = 0
	}

	seen, row, col := 0, m.firstRow(0), 0
	err = readBody(ctx, in, s, func(c *matrix.Chunk[T]) error {
		if len(c.Value) > m.entries-seen {
			return matrix.Errorf(c.Line(m.entries-seen), "there are more than the %d entries that line %d promises", m.entries, sizeLine)
		}
		seen += len(c.Value)
		if m.array {
			values := c.Value
			c = new(matrix.Chunk[T])
			for _, value := range values {
				if value != 0 {
					c.Append(int32(row), int32(col), value)
				}
				if row++; row == m.rows {
					row, col = m.firstRow(col+1), col+1
				}
			}
		}
		if m.mirror != 0 {
			across, err := mirrored(c, T(m.mirror))
			if err == nil {
				err = req.Add(across)
			}
			if err != nil {
				return err
			}
		}
		return req.Add(c)
	}, req.Warn)
	if err == nil && seen < m.entries {
		return fmt.Errorf("the file is cut short: it holds %d of the %d entries that line %d promises", seen, m.entries, sizeLine)
	}
	return err
}

// firstRow returns where an array's column starts: a symmetric array holds the
// lower triangle, and a skew-symmetric one leaves out the diagonal too.
func (m *market) firstRow(col int) int {
	switch m.mirror {
	case 1:
		return col
	case -1:
		return col + 1
	}
	return 0
}

func mirrored[T sparse.Float](c *matrix.Chunk[T], factor T) (*matrix.Chunk[T], error) {
	across := new(matrix.Chunk[T])
	for k, value := range c.Value {
		if c.Row[k] != c.Col[k] {
			across.Mark(c.Line(k))
			across.Append(c.Col[k], c.Row[k], factor*value)
		} else if factor*value != value {
			return nil, matrix.Errorf(c.Line(k), "a skew-symmetric matrix has no entries on its diagonal")
		}
	}
	return across, nil
}

// readMarketHeader reads from the banner to the line of sizes, whose number it returns.
func readMarketHeader(in *scanner) (m market, number int, err error) {
	line, number, _ := in.peek()
	if m, err = parseBanner(line); err != nil {
		return m, 0, &matrix.LineError{Line: number, Err: err}
	}
	for split(line).count == 0 {
		in.skip(line)
		if line, number, err = in.peek(); errors.Is(err, io.EOF) {
			return m, 0, errors.New("the file is cut short: it ends before the line of sizes")
		} else if err != nil {
			return m, 0, err
		}
	}
	in.skip(line)
	if err := m.parseSizes(line); err != nil {
		return m, 0, &matrix.LineError{Line: number, Err: err}
	}
	return m, number, nil
}

func parseBanner(line string) (market, error) {
	words := strings.Fields(strings.ToLower(line))
	if len(words) != 5 {
		return market{}, fmt.Errorf("the banner %s does not give the object, format, field and symmetry", quote.Text(line))
	}
	for i, known := range [][]string{
		{"matrix"},
		{"coordinate", "array"},
		{"real", "double", "integer", "unsigned-integer", "pattern"},
		{"general", "symmetric", "skew-symmetric"},
	} {
		if !slices.Contains(known, words[i+1]) {
			return market{}, fmt.Errorf("cannot read Matrix Market %s, only %s", quote.Text(words[i+1]), strings.Join(known, ", "))
		}
	}
	m := market{
		array: words[2] == "array", pattern: words[3] == "pattern",
		mirror: map[string]int{"symmetric": 1, "skew-symmetric": -1}[words[4]],
	}
	if m.array && m.pattern {
		return m, errors.New("an array cannot be a pattern")
	}
	return m, nil
}

func (m *market) parseSizes(line string) error {
	sizes, names := []*int{&m.rows, &m.cols, &m.entries}, "rows, columns and entries"
	if m.array {
		sizes, names = sizes[:2], "rows and columns"
	}
	f := split(line)
	for i, size := range sizes {
		n, err := strconv.ParseUint(f.at[i], 10, 63)
		if err != nil || f.count != len(sizes) {
			return fmt.Errorf("%s is not the numbers of %s", quote.Text(line), names)
		}
		*size = int(n)
	}

	// These overflow only for a shape beyond the limit, which is refused next.
	places := m.rows * m.cols
	switch {
	case m.mirror != 0 && m.rows != m.cols:
		return fmt.Errorf("a symmetric matrix must be square, not %d × %d", m.rows, m.cols)
	case m.array && m.mirror != 0:
		m.entries = m.rows * (m.rows + m.mirror) / 2
	case m.array:
		m.entries = places
	case m.entries > places && max(m.rows, m.cols) <= matrix.MaxSide:
		return fmt.Errorf("%d entries do not fit in %d × %d", m.entries, m.rows, m.cols)
	}
	return nil
}

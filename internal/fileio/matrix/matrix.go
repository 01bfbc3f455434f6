// Package matrix is what the readers of every matrix format have in common. A
// reader turns a file into chunks of entries, in the file's own order, and a
// [Collector] sorts those into compressed lists.
package matrix

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"strconv"
	"unique"

	"github.com/millrace-hpc/millrace/sparse"
)

// MaxSide is the most rows or columns that a matrix may have.
const MaxSide = math.MaxInt32

// A Request tells a reader what is expected of a file, and where its contents go.
type Request[T sparse.Float] struct {
	// Rows and Cols bound the indices of a file that does not state its shape.
	Rows, Cols Bound
	Hints

	// Shape is called if the file states its shape, and may refuse it. That comes
	// first, but last for text with one row a line, whose rows must be counted.
	Shape func(rows, cols int) error
	// Add takes over each chunk in turn. Its indices are within the shape or
	// the bounds, and its values are finite, or NaN where the Features are imputed.
	Add  func(*Chunk[T]) error
	Warn func(error)
	// Kept takes the cells of the columns in Keep.
	Kept *Kept

	// The reader sets the rest, and the Format of text.

	// Labels has one for each row, if the file does. LabelSets says that
	// each is any number of labels, with commas between them.
	Labels    Labels
	LabelSets bool
	Heading   Heading
	// Flattened says, before Shape is called, that the rows were arrays of several dimensions.
	Flattened bool
	// Shift is how much too high the columns were that Add was given, as only the end of the file showed.
	Shift int
	// EmptyRow is the first line of the rows of empty cells with which a table ends, or 0.
	EmptyRow int
	// MayBeTable says that triplets were taken for such only because they are valid.
	MayBeTable bool
}

// A Heading is what a table's columns are called.
type Heading struct {
	// Features is in the network's order, and is nil if there is no header.
	Features []string
	// Rearranged says that the header has them in another order.
	Rearranged bool
	Kept       []string
}

// A Format is a way to write a matrix as text with no banner.
type Format string

// The formats.
const (
	Triplets Format = "triplets"
	Table    Format = "table"
	SVMLight Format = "svmlight"
)

// Hints are what is known of a file that could be read in more than one way.
type Hints struct {
	Format Format // or empty, to tell from the text
	// Base is the first index of triplets, and of svmlight if BaseGiven says that it is no mere default.
	Base      int
	BaseGiven bool
	// Width is how many columns are expected, or 0.
	Width int
	// Checked says that the caller knows both sides of the matrix, so a wrong guess can't pass.
	Checked bool
	// Labelled says that the rows are inputs: a table has Width columns of values, and may
	// have labels, in LabelColumn or in one that is named "label".
	Labelled    bool
	LabelColumn string
	// Features has any names that Columns gives.
	Features Features
	// These are as in files.Options.
	Columns, Keep []string
	SkipColumns   []string
	SkipEmptyRows bool
	Header        *bool
}

// Label returns a class that is a number in the one form in which it is compared.
func Label(x float64) string {
	if x == math.Trunc(x) && math.Abs(x) < 1<<53 {
		return unique.Make(strconv.FormatInt(int64(x), 10)).Value()
	}
	return strconv.FormatFloat(x, 'g', -1, 64)
}

// State passes a file's claim of its shape to Shape, if it is within the limit.
func (r *Request[T]) State(rows, cols int) error {
	if rows < 0 || cols < 0 || rows > MaxSide || cols > MaxSide {
		return fmt.Errorf("shape %d × %d is outside the limit of %d a side", rows, cols, MaxSide)
	}
	return r.Shape(rows, cols)
}

// A Bound is a number of rows or columns, and where that number comes from.
type Bound struct {
	Size   int
	Reason string
}

// A Chunk is some entries of a matrix, with 0-based indices.
type Chunk[T sparse.Float] struct {
	Row, Col []int32
	Value    []T
	// Additive says that entries at the same place are summed, not refused.
	Additive bool

	marks      []mark
	rows, cols int // the extent, once it is known
}

// Extent returns the least shape that holds a chunk, which must be complete.
func (c *Chunk[T]) Extent() (rows, cols int) {
	if c.rows == 0 && len(c.Value) > 0 {
		c.rows, c.cols = int(slices.Max(c.Row))+1, int(slices.Max(c.Col))+1
	}
	return c.rows, c.cols
}

// A mark starts a run of entries on consecutive lines.
type mark struct{ entry, line int }

// Append adds an entry.
func (c *Chunk[T]) Append(row, col int32, value T) {
	c.Row, c.Col, c.Value = append(c.Row, row), append(c.Col, col), append(c.Value, value)
}

// Mark records the line of the next entry. Later entries are taken to be on the
// lines that follow it.
func (c *Chunk[T]) Mark(line int) {
	if c.Line(len(c.Value)) != line {
		c.marks = append(c.marks, mark{len(c.Value), line})
	}
}

// Line returns the line of entry k, or 0 if the format has no lines.
func (c *Chunk[T]) Line(k int) int {
	after := sort.Search(len(c.marks), func(i int) bool { return c.marks[i].entry > k })
	if after == 0 {
		return 0
	}
	m := c.marks[after-1]
	return m.line + k - m.entry
}

// FromZero returns a copy of some rows' offsets, less the first of them.
func FromZero(start []int64) []int64 {
	moved := make([]int64, len(start))
	for i, at := range start {
		moved[i] = at - start[0]
	}
	return moved
}

// Finite reports whether x is a finite number.
func Finite[T sparse.Float](x T) bool { return x*0 == 0 }

// NotFinite says why x, which is not [Finite] in the precision in use, is refused.
func NotFinite(x float64) string {
	if Finite(x) {
		return fmt.Sprintf("is %v, which is too large for float32; use float64", x)
	}
	return fmt.Sprintf("is %v, and must be finite", x)
}

// ErrAmbiguous is behind every error that [Ambiguousf] returns.
var ErrAmbiguous = errors.New("the file could be read in more than one way")

type ambiguity struct{ error }

func (ambiguity) Is(target error) bool { return target == ErrAmbiguous }

// Ambiguousf refuses to guess. Its message should name the option that settles the matter.
func Ambiguousf(format string, args ...any) error { return ambiguity{fmt.Errorf(format, args...)} }

// EmptyRowError refuses a row of empty cells that other rows follow.
func EmptyRowError(line int) error {
	return &LineError{line, Ambiguousf("the cells of this row are all empty, and leaving it out would move later rows up; " +
		"fill in its values, or to leave out such rows, set Options.SkipEmptyRows")}
}

// A LineError is a fault on a line of a text file.
type LineError struct {
	Line int
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *LineError) Unwrap() error { return e.Err }

// Errorf returns a [LineError].
func Errorf(line int, format string, args ...any) error {
	return &LineError{line, fmt.Errorf(format, args...)}
}

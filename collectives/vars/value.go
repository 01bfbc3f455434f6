package vars

import (
	"fmt"
	"reflect"

	"github.com/millrace-hpc/millrace/collectives"
	"github.com/millrace-hpc/millrace/internal/raw"
)

// Rows are some rows of a matrix, such as the gradient of an embedding table.
type Rows[T collectives.Number] struct {
	Height int   // the rows in the whole matrix
	IDs    []int // which rows these are, each in 0..Height-1; in any order, and may repeat
	Values []T   // the rows, one after another and all as wide
}

// Width returns the values in a row, or zero if there are no rows.
func (r Rows[T]) Width() int {
	if len(r.IDs) == 0 {
		return 0
	}
	return len(r.Values) / len(r.IDs)
}

// Row returns the values of the row IDs[i], or nil if there is no such row.
func (r Rows[T]) Row(i int) []T {
	if i < 0 || i >= len(r.IDs) {
		return nil
	}
	width := r.Width()
	return r.Values[i*width : (i+1)*width]
}

func (r Rows[T]) check() error {
	if r.Height < 0 {
		return fmt.Errorf("the height %d is negative", r.Height)
	}
	if r.Width()*len(r.IDs) != len(r.Values) {
		return fmt.Errorf("%d values don't divide into %d rows", len(r.Values), len(r.IDs))
	}
	for _, id := range r.IDs {
		if id < 0 || id >= r.Height {
			return fmt.Errorf("row %d is outside 0..%d", id, r.Height-1)
		}
	}
	return nil
}

// A form is a value's type, on which its sender and receiver must agree.
type form struct {
	element reflect.Kind
	sparse  bool
}

func formOf[T collectives.Number](sparse bool) form { return form{reflect.TypeFor[T]().Kind(), sparse} }

func (f form) String() string {
	if f.sparse {
		return fmt.Sprintf("sparse rows of %v", f.element)
	}
	return fmt.Sprintf("dense %v", f.element)
}

func (f form) mismatch(want form) error { return fmt.Errorf("it holds %v, and not %v", f, want) }

// A value is a dense slice or Rows, of any element type.
type value struct {
	form
	height int
	ids    []int
	bytes  []byte
}

func denseValue[T collectives.Number](data []T) value {
	return value{form: formOf[T](false), bytes: raw.Bytes(data)}
}

func sparseValue[T collectives.Number](r Rows[T]) value {
	return value{formOf[T](true), r.Height, r.IDs, raw.Bytes(r.Values)}
}

func rowsOf[T collectives.Number](v value) Rows[T] {
	return Rows[T]{v.height, v.ids, raw.Slice[T](v.bytes)}
}

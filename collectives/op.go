package collectives

import (
	"fmt"
	"reflect"

	"github.com/millrace-hpc/millrace/internal/element"
	"github.com/millrace-hpc/millrace/internal/kernel/vec"
	"github.com/millrace-hpc/millrace/internal/raw"
)

// An Op is how a reduction combines the ranks' values, element by element, and an array
// number by number. Integers wrap around, as they do in Go.
type Op uint8

// The reductions.
const (
	Sum Op = iota + 1
	Product
	Min  // not for complex numbers; a NaN wins
	Max  // not for complex numbers; a NaN wins
	Mean // the Sum divided by the number of ranks; integers round toward zero
)

func (op Op) String() string {
	if op < Sum || op > Mean {
		return fmt.Sprintf("Op(%d)", uint8(op))
	}
	return [...]string{Sum: "sum", Product: "product", Min: "min", Max: "max", Mean: "mean"}[op]
}

// A reduction is the arithmetic of an Op on one element type.
type reduction struct {
	combine vec.Func
	divide  func(dst []byte, n int) // nil unless the op is Mean
	unit    int                     // the bytes in a number, of which an element may hold several
}

func reductionOf[T any](op Op) (reduction, error) {
	t, r := reflect.TypeFor[T](), reduction{unit: raw.Size[T]()}
	kind := t.Kind()
	if !element.IsScalar(kind) {
		number := element.Innermost(t)
		if kind, r.unit = number.Kind(), int(number.Size()); !element.IsScalar(kind) {
			return r, fmt.Errorf("%v is not defined for %v; a reduction takes numbers, or arrays of them", op, t)
		}
	}
	ops := vec.For(kind)
	switch op {
	case Sum:
		r.combine = ops.Sum
	case Product:
		r.combine = ops.Product
	case Min:
		r.combine = ops.Min
	case Max:
		r.combine = ops.Max
	case Mean:
		r.combine, r.divide = ops.Sum, ops.Divide
	}
	if r.combine == nil {
		return r, fmt.Errorf("%v is not defined for %v", op, t)
	}
	return r, nil
}

// finish turns the combination of n ranks' values into the result.
func (r reduction) finish(combined []byte, n int) {
	if r.divide != nil {
		r.divide(combined, n)
	}
}

package collectives

import (
	"fmt"
	"reflect"

	"github.com/millrace-hpc/millrace/internal/vec"
)

// An Op is how a reduction combines the ranks' values, element by element.
// Integers wrap around, as they do in Go.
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

// combiner returns the arithmetic of a reduction.
func (s signature) combiner() (vec.Func, error) {
	ops := vec.For(reflect.Kind(s.element))
	var combine vec.Func
	switch s.op {
	case Sum, Mean:
		combine = ops.Sum
	case Product:
		combine = ops.Product
	case Min:
		combine = ops.Min
	case Max:
		combine = ops.Max
	}
	if combine == nil {
		return nil, fmt.Errorf("%v is not defined for %v", s.op, reflect.Kind(s.element))
	}
	return combine, nil
}

// conclude turns the combination of n ranks' values into the result.
func (s signature) conclude(combined []byte, n int) {
	if s.op == Mean {
		vec.For(reflect.Kind(s.element)).Divide(combined, n)
	}
}

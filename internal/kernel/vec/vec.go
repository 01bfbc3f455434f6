// Package vec combines vectors of numbers element by element. Vectors arrive
// as bytes, because the data channel carries them so.
package vec

import (
	"cmp"
	"reflect"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// A Func combines src into dst, which is as long. Both are aligned for their
// element type.
type Func func(dst, src []byte)

// Ops holds the arithmetic of one element type.
type Ops struct {
	Sum, Product Func
	Min, Max     Func // nil for complex numbers; a NaN wins
	Divide       func(dst []byte, n int)
}

// For returns the arithmetic of a numeric kind.
func For(kind reflect.Kind) *Ops { return &table[kind] }

var table = accelerated(portable())

type opsByKind [reflect.Complex128 + 1]Ops

func portable() opsByKind {
	return opsByKind{
		reflect.Int:        ordered[int, int64](),
		reflect.Int8:       ordered[int8, int64](),
		reflect.Int16:      ordered[int16, int64](),
		reflect.Int32:      ordered[int32, int64](),
		reflect.Int64:      ordered[int64, int64](),
		reflect.Uint:       ordered[uint, uint64](),
		reflect.Uint8:      ordered[uint8, uint64](),
		reflect.Uint16:     ordered[uint16, uint64](),
		reflect.Uint32:     ordered[uint32, uint64](),
		reflect.Uint64:     ordered[uint64, uint64](),
		reflect.Uintptr:    ordered[uintptr, uint64](),
		reflect.Float32:    ordered[float32, float32](),
		reflect.Float64:    ordered[float64, float64](),
		reflect.Complex64:  {Sum: sum[complex64], Product: product[complex64], Divide: divide[float32, float32]},
		reflect.Complex128: {Sum: sum[complex128], Product: product[complex128], Divide: divide[float64, float64]},
	}
}

type realNumber interface {
	raw.Number
	cmp.Ordered
}

// ordered divides in the type Wide, which can hold any divisor.
func ordered[T, Wide realNumber]() Ops {
	return Ops{Sum: sum[T], Product: product[T], Min: minimum[T], Max: maximum[T], Divide: divide[T, Wide]}
}

func sum[T raw.Number](dst, src []byte) {
	d := raw.Slice[T](dst)
	for i, v := range raw.Slice[T](src)[:len(d)] {
		d[i] += v
	}
}

func product[T raw.Number](dst, src []byte) {
	d := raw.Slice[T](dst)
	for i, v := range raw.Slice[T](src)[:len(d)] {
		d[i] *= v
	}
}

func minimum[T realNumber](dst, src []byte) {
	d := raw.Slice[T](dst)
	for i, v := range raw.Slice[T](src)[:len(d)] {
		d[i] = min(d[i], v)
	}
}

func maximum[T realNumber](dst, src []byte) {
	d := raw.Slice[T](dst)
	for i, v := range raw.Slice[T](src)[:len(d)] {
		d[i] = max(d[i], v)
	}
}

// divide serves complex numbers too, as pairs of T.
func divide[T, Wide realNumber](dst []byte, n int) {
	d := raw.Slice[T](dst)
	for i, v := range d {
		d[i] = T(Wide(v) / Wide(n))
	}
}

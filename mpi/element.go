package mpi

import (
	"math"
	"reflect"
	"sync"
	"unsafe"
)

// A buffer is the memory of a slice.
type buffer struct {
	bytes []byte
	unit  int          // bytes in an element
	bad   reflect.Type // the element type, if it cannot travel
}

func bufferOf[T any](s []T) (b buffer) {
	view(&b, s)
	return b
}

// view is bufferOf without the copy, which shows in the time of a small message.
func view[T any](b *buffer, s []T) {
	b.unit = int(unsafe.Sizeof(s[0]))
	// The compiler settles this for most types: one smaller than a pointer holds none.
	if b.unit == 0 || b.unit >= int(unsafe.Sizeof(b)) {
		if t := reflect.TypeFor[T](); !isScalar(t.Kind()) && !canTravel(t) {
			b.unit, b.bad = 1, t
			return
		}
	}
	b.bytes = unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*b.unit)
}

func (b *buffer) len() int { return len(b.bytes) / b.unit }

func (b *buffer) check(call string) error {
	if b.bad == nil {
		return nil
	}
	return refuseType(call, b.bad)
}

func refuseType(call string, t reflect.Type) error {
	return refuse(call, ErrType, "%v cannot be sent: an element must be 1 byte to 2 GiB of booleans and numbers, "+
		"with no pointer, string, slice, map or interface", t)
}

func isScalar(k reflect.Kind) bool { return k >= reflect.Bool && k <= reflect.Complex128 }

var travels sync.Map // reflect.Type to bool

func canTravel(t reflect.Type) bool {
	known, ok := travels.Load(t)
	if !ok {
		known = t.Size() > 0 && t.Size() <= math.MaxInt32 && isPointerFree(t)
		travels.Store(t, known)
	}
	return known == true
}

func isPointerFree(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return isPointerFree(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if !isPointerFree(field.Type) {
				return false
			}
		}
		return true
	default:
		return isScalar(t.Kind())
	}
}

// identical reports whether two slices are the same memory, and not empty.
func identical(a, b []byte) bool { return len(a) == len(b) && len(a) > 0 && &a[0] == &b[0] }

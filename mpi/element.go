package mpi

import (
	"reflect"
	"slices"
	"sync"
	"unsafe"

	"github.com/millrace-hpc/millrace/internal/element"
	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// A buffer is the memory of a slice.
type buffer struct {
	bytes   []byte
	unit    int // bytes in an element
	element reflect.Type
	bad     bool // the element cannot travel
}

// bufferOf is inlined, so its result stays on the caller's stack. It is a pointer
// because copying a buffer would show in the time of a small message.
func bufferOf[T any](s []T) *buffer {
	b := new(buffer)
	view(b, s)
	return b
}

// view makes the zero buffer b that of a slice.
func view[T any](b *buffer, s []T) {
	b.unit, b.element = int(unsafe.Sizeof(s[0])), reflect.TypeFor[T]()
	// The compiler settles this for most types: one smaller than a pointer holds none.
	if b.unit == 0 || b.unit >= int(unsafe.Sizeof(b)) {
		if !element.IsScalar(b.element.Kind()) && !element.CanTravel(b.element) {
			b.unit, b.bad = 1, true
			return
		}
	}
	b.bytes = unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*b.unit)
}

func (b *buffer) len() int { return len(b.bytes) / b.unit }

func (b *buffer) check(call string) error {
	if !b.bad {
		return nil
	}
	return refuseType(call, b.element)
}

func refuseType(call string, t reflect.Type) error {
	return refuse(call, ErrType, "%v", element.Refusal(t.String()))
}

var scalars sync.Map // reflect.Type to reflect.Kind

// scalarOf returns the one kind of number that an element is made of, or Invalid if it has several.
func scalarOf(t reflect.Type) reflect.Kind {
	if element.IsScalar(t.Kind()) {
		return t.Kind()
	}
	if known, ok := scalars.Load(t); ok {
		return known.(reflect.Kind)
	}
	var kinds []reflect.Kind
	if t.Kind() == reflect.Array {
		kinds = append(kinds, scalarOf(t.Elem()))
	} else {
		for field := range t.Fields() {
			kinds = append(kinds, scalarOf(field.Type))
		}
	}
	kind := reflect.Invalid
	if kinds = slices.Compact(kinds); len(kinds) == 1 {
		kind = kinds[0]
	}
	scalars.Store(t, kind)
	return kind
}

// inC returns the predefined datatype that covers the buffer's memory, padding
// included. That of an element that mixes kinds of number is the byte.
func (b *buffer) inC() libmpi.Element {
	if b.bad || b.element == nil {
		return libmpi.Element{}
	}
	if known := datatypes[scalarOf(b.element)]; known.plain != nil && b.unit%known.bytes == 0 {
		return libmpi.Element{Type: *known.plain, Bytes: known.bytes}
	}
	return libmpi.Element{}
}

// identical reports whether two slices are the same memory, and not empty.
func identical(a, b []byte) bool { return len(a) == len(b) && len(a) > 0 && &a[0] == &b[0] }

package element

import (
	"fmt"
	"hash/fnv"
	"io"
	"reflect"
	"sync"
)

// An ID stands for an element's underlying type, and is the same in every process. How
// arrays are nested makes no difference: [2][3]float64 has the ID of [6]float64.
//
//	bits      0-6             7         8-38                  39-63
//	scalar    its kind
//	array     what it holds             how many of those
//	struct    Struct                    its bytes             a digest of its fields
//	refused                   set                             a digest of its name
//
// An array of structs counts as a struct. Sizes are exact, so two types whose digests collide still fill the same bytes.
type ID uint64

const (
	refused                ID = 1 << 7
	sizeShift, digestShift    = 8, 39
)

var (
	ids   sync.Map // reflect.Type to ID
	names sync.Map // ID to string, for those that hold a digest
)

// IDOf returns the ID of any type, even one that can't travel. A scalar's takes no look-up.
func IDOf[T any]() ID {
	t := reflect.TypeFor[T]()
	if kind := t.Kind(); IsScalar(kind) {
		return ID(kind)
	}
	known, ok := ids.Load(t)
	if !ok {
		known = identify(t)
		ids.Store(t, known)
	}
	return known.(ID)
}

func identify(t reflect.Type) ID {
	digest, id := fnv.New64a(), refused
	switch inner := Innermost(t); {
	case !CanTravel(t):
		fmt.Fprint(digest, t)
	case inner.Kind() == reflect.Struct:
		spell(digest, inner)
		id = ID(reflect.Struct) | ID(t.Size())<<sizeShift
	default:
		return ID(inner.Kind()) | ID(t.Size()/inner.Size())<<sizeShift
	}
	id |= ID(digest.Sum64()) << digestShift
	names.LoadOrStore(id, t.String())
	return id
}

func spell(w io.Writer, t reflect.Type) {
	inner := Innermost(t)
	fmt.Fprintln(w, inner.Kind(), inner.Size(), t.Size())
	if inner.Kind() == reflect.Struct {
		for field := range inner.Fields() {
			fmt.Fprintln(w, field.Name, field.Offset)
			spell(w, field.Type)
		}
	}
}

// Check returns an error if the type can't travel.
func (id ID) Check() error {
	if id&refused == 0 {
		return nil
	}
	return Refusal(id.String())
}

// String returns the type's name. A struct that this process has not used gets a few digits, as in "struct#14f1c09".
func (id ID) String() string {
	if name, ok := names.Load(id); ok {
		return name.(string)
	}
	kind, length := reflect.Kind(id%refused), uint64(id>>sizeShift)
	switch {
	case !IsScalar(kind):
		return fmt.Sprintf("%v#%07x", kind, uint64(id>>digestShift))
	case length > 0:
		return fmt.Sprintf("[%d]%v", length, kind)
	}
	return kind.String()
}

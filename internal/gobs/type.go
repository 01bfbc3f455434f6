package gobs

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"reflect"
	"sync"
)

// A Type stands for a Go type in a message, so that the receiver can tell whether
// it names the same one. Gob can't: it matches what fields it can, and drops the rest.
//
// It is a digest of the type's name and structure, with its kind in the lowest byte.
// A pointer has the Type of what it points to, since the two are encoded alike.
type Type uint64

var (
	types sync.Map // reflect.Type to Type
	names sync.Map // Type to string
)

// TypeOf returns the same Type in every program that declares T alike.
func TypeOf[T any]() Type {
	if known, ok := types.Load(reflect.TypeFor[T]()); ok {
		return known.(Type)
	}
	t := reflect.TypeFor[T]()
	for t.Kind() == reflect.Pointer && t.Name() == "" {
		t = t.Elem()
	}
	digest := sha256.New()
	spell(digest, t, map[reflect.Type]bool{})
	id := Type(binary.LittleEndian.Uint64(digest.Sum(nil))<<8 | uint64(t.Kind()))
	names.Store(id, t.String())
	types.Store(reflect.TypeFor[T](), id)
	return id
}

func spell(w io.Writer, t reflect.Type, seen map[reflect.Type]bool) {
	fmt.Fprintln(w, t.PkgPath(), t, t.Kind(), t.Size())
	if seen[t] {
		return
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Struct:
		for field := range t.Fields() {
			fmt.Fprintln(w, field.Name)
			spell(w, field.Type, seen)
		}
	case reflect.Map:
		spell(w, t.Key(), seen)
		spell(w, t.Elem(), seen)
	case reflect.Pointer, reflect.Slice, reflect.Array:
		spell(w, t.Elem(), seen)
	}
}

// String returns the type's name if this process has used it, and otherwise its
// kind and a few digits, such as "struct#4f1c09".
func (t Type) String() string {
	if name, ok := names.Load(t); ok {
		return name.(string)
	}
	return fmt.Sprintf("%v#%06x", reflect.Kind(t&0xff), uint64(t>>40))
}

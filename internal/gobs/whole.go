package gobs

import (
	"bytes"
	"encoding"
	"encoding/gob"
	"fmt"
	"reflect"
	"sync"
)

// An inspection walks a value as gob will, and finds the first part that would not arrive.
type inspection struct {
	depth int
	open  map[reference]bool // those that lead to the current part, from cycleDepth down
}

// A reference is a pointer, a map or a slice.
type reference struct {
	reflect.Type
	address uintptr
	length  int
}

// Few values are deeper than cycleDepth, so the others are spared the search for a cycle.
const cycleDepth = 100

func (in *inspection) check(v reflect.Value) error {
	if !v.IsValid() || alwaysWhole(v.Type()) {
		return nil
	}
	switch v.Kind() {
	case reflect.Interface:
		return in.check(v.Elem())
	case reflect.Struct:
		if encodesItself(v.Type()) {
			return checkPromoted(v)
		}
		return in.checkFields(v)
	case reflect.Array:
		return in.checkElements(v)
	}
	if in.depth >= cycleDepth {
		r := reference{Type: v.Type(), address: v.Pointer()}
		if v.Kind() == reflect.Slice {
			r.length = v.Len()
		}
		if in.open[r] {
			return fmt.Errorf("a %v in it contains itself", v.Type())
		}
		in.open[r] = true
		defer delete(in.open, r)
	}
	in.depth++
	defer func() { in.depth-- }()
	return in.checkElements(v)
}

func (in *inspection) checkElements(v reflect.Value) (err error) {
	switch v.Kind() {
	case reflect.Pointer:
		return in.check(v.Elem())
	case reflect.Map:
		for entry := v.MapRange(); err == nil && entry.Next(); {
			if err = in.check(entry.Key()); err == nil {
				err = in.check(entry.Value())
			}
		}
	default:
		for i := 0; err == nil && i < v.Len(); i++ {
			err = in.check(v.Index(i))
		}
	}
	return err
}

func (in *inspection) checkFields(v reflect.Value) error {
	for i := range v.NumField() {
		field, part := v.Type().Field(i), v.Field(i)
		var fault string
		switch {
		case holdsNoData(field):
		case !field.IsExported():
			if !part.IsZero() {
				fault = "is unexported, so gob would drop it; export it, or give the type GobEncode and GobDecode methods"
			}
		case isCode(field.Type):
			if !part.IsZero() {
				fault = "holds a channel or a function, which gob would drop; set it to nil"
			}
		case part.Kind() == reflect.Pointer && !part.IsNil() && isOmitted(part.Elem()):
			fault = "points to a zero value, which gob would deliver as a nil pointer; use a plain field, and a bool that says whether it is set"
		default:
			if err := in.check(part); err != nil {
				return err
			}
		}
		if fault != "" {
			return fmt.Errorf("field %s of %v %s", field.Name, v.Type(), fault)
		}
	}
	return nil
}

// holdsNoData reports whether a field is padding or a lock. The sender may well hold the lock.
func holdsNoData(field reflect.StructField) bool {
	return field.Name == "_" || field.Type == reflect.TypeFor[sync.Mutex]() || field.Type == reflect.TypeFor[sync.RWMutex]()
}

func isCode(t reflect.Type) bool {
	for t.Kind() == reflect.Pointer && t.Elem() != t {
		t = t.Elem()
	}
	return t.Kind() == reflect.Chan || t.Kind() == reflect.Func
}

// isOmitted reports whether gob sends nothing for a field that points to v.
func isOmitted(v reflect.Value) bool {
	switch kind := v.Kind(); {
	case kind == reflect.Struct || kind == reflect.Array || encodesItself(v.Type()):
		return false
	case kind == reflect.Pointer:
		return v.IsNil() || isOmitted(v.Elem())
	case kind == reflect.Slice:
		return v.Len() == 0
	}
	return v.IsZero()
}

func encodesItself(t reflect.Type) bool {
	if t.Kind() != reflect.Pointer {
		t = reflect.PointerTo(t)
	}
	return t.Implements(reflect.TypeFor[gob.GobEncoder]()) || t.Implements(reflect.TypeFor[encoding.BinaryMarshaler]())
}

func embedsEncoder(t reflect.Type) bool {
	if t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			if field.Anonymous && encodesItself(field.Type) {
				return true
			}
		}
	}
	return false
}

// checkPromoted is for a struct that embeds a type such as time.Time. Unless it has an encoder
// of its own, it gets that type's, which ignores its other fields. Only trying it shows which.
func checkPromoted(v reflect.Value) error {
	var encoded bytes.Buffer
	decoded := reflect.New(v.Type())
	if err := gob.NewEncoder(&encoded).EncodeValue(v); err != nil {
		return err
	}
	if err := gob.NewDecoder(&encoded).DecodeValue(decoded); err != nil {
		return err
	}
	return compareFields(v, decoded.Elem())
}

func compareFields(sent, decoded reflect.Value) error {
	for i := range sent.NumField() {
		field, before, after := sent.Type().Field(i), sent.Field(i), decoded.Field(i)
		if embedsEncoder(field.Type) {
			if err := compareFields(before, after); err != nil {
				return err
			}
		} else if !holdsNoData(field) && (!field.Anonymous || !encodesItself(field.Type)) && !before.IsZero() && after.IsZero() {
			return fmt.Errorf("field %s of %v would be dropped by the encoder of a type that is embedded beside it; "+
				"give the embedded field a name", field.Name, sent.Type())
		}
	}
	return nil
}

var wholeTypes sync.Map // reflect.Type to bool

// alwaysWhole reports whether no value of a type needs inspecting.
func alwaysWhole(t reflect.Type) bool {
	known, ok := wholeTypes.Load(t)
	if !ok {
		known = isPlain(t, map[reflect.Type]bool{})
		wholeTypes.Store(t, known)
	}
	return known == true
}

// isPlain is alwaysWhole for a part of the types in outer.
func isPlain(t reflect.Type, outer map[reflect.Type]bool) bool {
	if t.Kind() != reflect.Pointer && encodesItself(t) {
		return !embedsEncoder(t)
	}
	if outer[t] {
		return false
	}
	outer[t] = true
	defer delete(outer, t)
	switch t.Kind() {
	case reflect.Interface:
		return false
	case reflect.Map:
		return isPlain(t.Key(), outer) && isPlain(t.Elem(), outer)
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return isPlain(t.Elem(), outer)
	case reflect.Struct:
		for field := range t.Fields() {
			if !field.IsExported() || field.Type.Kind() == reflect.Pointer || isCode(field.Type) || !isPlain(field.Type, outer) {
				return false
			}
		}
	}
	return true
}

// Package gobs encodes one Go value as a message of its own, with encoding/gob.
//
// A value arrives whole, or is refused. So it is an error if gob would drop a part
// of it: an unexported field, a channel or a function that is not zero, or a pointer
// field that points to zero. So are a value that contains itself, and a panic in a
// type's own encoder.
//
// The value itself may be nil. Otherwise gob's rules hold: an empty slice arrives as a nil
// one, a field of -0 as 0, and the types in an interface must be registered with [gob.Register].
package gobs

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"reflect"

	"github.com/millrace-hpc/millrace/internal/panics"
)

// Encode returns the encoding of a value. That of a nil pointer, map, slice or
// interface is empty, and no other is.
func Encode[T any](value T) ([]byte, error) {
	if isNil(reflect.ValueOf(&value).Elem()) {
		return nil, nil
	}
	for v := reflect.ValueOf(value); v.Kind() == reflect.Pointer; v = v.Elem() {
		if v.IsNil() { // gob would report success, and write what it cannot read
			return nil, fmt.Errorf("cannot encode a %v: it leads to a nil pointer", reflect.TypeFor[T]())
		}
	}
	var encoded bytes.Buffer
	err := panics.Catch(func() error {
		in := inspection{open: map[reference]bool{}}
		if err := in.check(reflect.ValueOf(&value).Elem()); err != nil {
			return err
		}
		return gob.NewEncoder(&encoded).Encode(&value) // given the value itself, gob would not see that T is an interface
	})
	if err != nil {
		return nil, fmt.Errorf("cannot encode a %v: %w", reflect.TypeFor[T](), err)
	}
	return encoded.Bytes(), nil
}

// Decode returns the value that [Encode] was given, which shares no memory with encoded.
func Decode[T any](encoded []byte) (T, error) {
	var value, zero T
	err := panics.Catch(func() error {
		if len(encoded) == 0 && isNil(reflect.ValueOf(&value).Elem()) {
			return nil
		}
		return gob.NewDecoder(bytes.NewReader(encoded)).Decode(&value)
	})
	if err != nil {
		return zero, fmt.Errorf("cannot decode a %v from %d bytes: %w", reflect.TypeFor[T](), len(encoded), err)
	}
	return value, nil
}

func isNil(v reflect.Value) bool {
	kind := v.Kind()
	return (kind == reflect.Pointer || kind == reflect.Map || kind == reflect.Slice || kind == reflect.Interface) && v.IsNil()
}

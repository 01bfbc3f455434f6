// Package argument finds the nil arguments that an exported function must refuse.
package argument

import (
	"fmt"
	"reflect"
)

// IsNil reports whether v is nil, or a nil pointer, function or channel. A nil
// slice or map is only empty.
func IsNil(v any) bool {
	switch v := reflect.ValueOf(v); v.Kind() {
	case reflect.Invalid:
		return true
	case reflect.Pointer, reflect.Func, reflect.Chan:
		return v.IsNil()
	default:
		return false
	}
}

// Require returns an error that names the argument if it [IsNil].
func Require(name string, v any) error {
	if IsNil(v) {
		return fmt.Errorf("the %s cannot be nil", name)
	}
	return nil
}

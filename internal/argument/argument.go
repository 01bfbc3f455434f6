// Package argument finds the nil arguments and bad ranges that an exported function must refuse.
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

// Range returns an error unless first up to end lies within n things, such as "rows".
func Range(things string, first, end, n int) error {
	if first < 0 || first > end || end > n {
		return fmt.Errorf("%s %d up to %d are no range within %d %[1]s", things, first, end, n)
	}
	return nil
}

package zerotest

import (
	"go/token"
	"reflect"
	"strings"
)

const module = "github.com/millrace-hpc/millrace"

type named struct {
	name  string
	value any
}

// Named marks a good value as being only for parameters of this name, where it
// is preferred to any other. "Open.path" means the path of function Open alone.
func Named(name string, value any) any { return named{name, value} }

// pick returns the good value for a parameter of a function.
func pick(good []any, function, param string, t reflect.Type) (reflect.Value, bool) {
	for _, want := range []string{function + "." + param, param, ""} {
		for _, g := range good {
			n, ok := g.(named)
			if !ok {
				n = named{value: g}
			}
			if v := reflect.ValueOf(n.value); n.name == want && v.IsValid() && v.Type().AssignableTo(t) {
				return v, true
			}
		}
	}
	return reflect.Value{}, false
}

// A form is one way to zero an argument.
type form struct {
	name string
	of   func(good reflect.Value) reflect.Value
}

func constant(name string, build func() reflect.Value) form {
	return form{name, func(reflect.Value) reflect.Value { return build() }}
}

// forms lists the zeroed forms of a parameter of type t, whose good value has
// type concrete. The first is the zero value of t.
func forms(t, concrete reflect.Type) []form {
	all := []form{constant("zero", func() reflect.Value { return reflect.Zero(t) })}
	switch t.Kind() {
	case reflect.Pointer:
		if t.Elem().Kind() == reflect.Struct && exportedHere(t) {
			all = append(all, constant("empty", func() reflect.Value { return reflect.New(t.Elem()) }))
		}
	case reflect.Struct:
		for field := range t.Fields() {
			if field.IsExported() {
				all = append(all, form{"no" + field.Name, func(good reflect.Value) reflect.Value {
					v := reflect.New(t).Elem()
					v.Set(good)
					v.FieldByIndex(field.Index).SetZero()
					return v
				}})
			}
		}
	case reflect.Slice:
		switch t.Elem().Kind() {
		case reflect.Pointer, reflect.Func, reflect.Interface, reflect.Slice:
			all = append(all, constant("oneNil", func() reflect.Value { return reflect.MakeSlice(t, 1, 1) }))
		}
	case reflect.Interface:
		if concrete != t && exportedHere(concrete) {
			for _, f := range forms(concrete, concrete) {
				all = append(all, form{f.name + baseName(concrete), f.of})
			}
		}
	}
	return all
}

// exportedHere reports whether a user can name t, or what it points to, through
// a package of this module.
func exportedHere(t reflect.Type) bool {
	return strings.HasPrefix(pointee(t).PkgPath(), module) && token.IsExported(baseName(t))
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// baseName returns "Batch" for *sparse.Batch[float32].
func baseName(t reflect.Type) string {
	name, _, _ := strings.Cut(pointee(t).Name(), "[")
	return name
}

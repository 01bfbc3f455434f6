// Package element says which types may be the elements of a message, for package mpi and the channel alike.
// Those are booleans, numbers, and arrays and structs of them, which mean the same in any process.
package element

import (
	"fmt"
	"math"
	"reflect"
	"sync"
)

// IsScalar reports whether a kind is a boolean or a number.
func IsScalar(k reflect.Kind) bool { return k >= reflect.Bool && k <= reflect.Complex128 }

// Innermost returns what an array holds, however deeply it is nested. Any other type is its own innermost.
func Innermost(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Array {
		t = t.Elem()
	}
	return t
}

var travels sync.Map // reflect.Type to bool

// CanTravel reports whether a type may be an element.
func CanTravel(t reflect.Type) bool {
	known, ok := travels.Load(t)
	if !ok {
		known = t.Size() > 0 && t.Size() <= math.MaxInt32 && isPointerFree(t)
		travels.Store(t, known)
	}
	return known == true
}

func isPointerFree(t reflect.Type) bool {
	if t = Innermost(t); t.Kind() != reflect.Struct {
		return IsScalar(t.Kind())
	}
	for field := range t.Fields() {
		if !isPointerFree(field.Type) {
			return false
		}
	}
	return true
}

// Refusal is the error for a type that can't travel.
func Refusal(name string) error {
	return fmt.Errorf("%s cannot be sent: an element must be 1 byte to 2 GiB of booleans and numbers, "+
		"with no pointer, string, slice, map or interface", name)
}

// Package panics turns a panic into an error. Only the goroutine that panics can
// recover, so a library must do it on every goroutine that it starts, or the
// panic ends its caller's process.
package panics

import (
	"fmt"
	"runtime/debug"
)

// An Error is a panic that was recovered.
type Error struct {
	Value any    // what was passed to panic
	Stack []byte // of the goroutine that panicked, as it panicked
}

func (e *Error) Error() string { return fmt.Sprintf("panic: %v\n\n%s", e.Value, e.Stack) }

// Unwrap returns the panic's value if that is an error. For a memory fault, it
// is a [runtime.Error] with the method Addr() uintptr.
func (e *Error) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// Catch calls f, and returns its error, or an [*Error] if it panics. A memory
// fault in Go code or assembly, such as a read past the end of a mapped file
// that has shrunk, counts as a panic. One in C still ends the process.
func Catch(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if value := recover(); value != nil {
			err = &Error{Value: value, Stack: debug.Stack()}
		}
	}()
	return f()
}

// Guard returns a function that calls f under [Catch], to pass to an errgroup:
//
//	tasks.Go(panics.Guard(func() error { ... }))
func Guard(f func() error) func() error {
	return func() error { return Catch(f) }
}

package zerotest

import (
	"fmt"
	"io"
	"reflect"
	"runtime/debug"
	"time"
)

// call returns an error if f panics, or has not returned within patience.
func call(f reflect.Value, args []reflect.Value, patience time.Duration) error {
	done := make(chan error, 1)
	go func() {
		defer close(done)
		defer func() {
			if r := recover(); r != nil {
				done <- fmt.Errorf("panic: %v\n%s", r, debug.Stack())
			}
		}()
		invoke := f.Call
		if f.Type().IsVariadic() {
			invoke = f.CallSlice
		}
		for _, result := range invoke(args) {
			consume(result)
		}
	}()
	select {
	case err := <-done:
		return err
	case <-time.After(patience):
		return fmt.Errorf("no return within %v", patience)
	}
}

// consume does with a result what any caller would.
func consume(result reflect.Value) {
	switch t := result.Type(); {
	case t.Kind() == reflect.Func && t.CanSeq():
		for range result.Seq() { //nolint:revive // Running the iterator is the point.
		}
	case t.Kind() == reflect.Func && t.CanSeq2():
		for range result.Seq2() { //nolint:revive // As above.
		}
	case !result.IsZero():
		if closer, ok := result.Interface().(io.Closer); ok {
			closer.Close()
		}
	}
}

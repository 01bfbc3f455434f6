package libmpi

// #include "shim.h"
import "C"

import (
	"errors"
	"strings"
)

// ErrFinalized is the result of any call after Close.
var ErrFinalized = errors.New("MPI has shut down")

// An Error is a failure that MPI reported.
type Error struct {
	Class string // as named in C, such as MPI_ERR_TRUNCATE
	Text  string
}

func (e *Error) Error() string { return e.Text }

// check turns a return code into an error. It calls MPI, so the caller is inside the gate.
func check(code C.int) error {
	if code == 0 {
		return nil
	}
	return describe(code)
}

func describe(code C.int) error {
	var class, length C.int
	text := make([]C.char, maxText)
	C.mr_Error_class(code, &class)
	C.mr_Error_string(code, &text[0], &length)
	// MPICH's text is a stack of several lines.
	err := &Error{Class: "MPI_ERR_UNKNOWN", Text: strings.Join(strings.Fields(C.GoString(&text[0])), " ")}
	for name, known := range classes {
		if known.in(loaded.ABI) == int(class) {
			err.Class = name
		}
	}
	if err.Class == "MPI_ERR_TRUNCATE" && !strings.Contains(strings.ToLower(err.Text), "message truncated") {
		// Through the standard ABI, MPICH 5.0 gives the text of another class.
		err.Text = "message truncated: it is longer than the buffer"
	}
	return err
}

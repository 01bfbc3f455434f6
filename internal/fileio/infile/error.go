package infile

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/millrace-hpc/millrace/internal/fileio/matrix"
	"github.com/millrace-hpc/millrace/internal/quote"
)

// A fileError is an error that already says where it is.
type fileError struct {
	name string
	err  error
}

func (e *fileError) Error() string { return e.name + ": " + e.err.Error() }
func (e *fileError) Unwrap() error { return e.err }

// Wrap says in which file an error is, and on which line if it knows.
func Wrap(name string, err error) error {
	if _, located := errors.AsType[*fileError](err); located || err == nil {
		return err
	}
	if name == Standard {
		name = "standard input"
	}
	if onLine, ok := errors.AsType[*matrix.LineError](err); ok {
		return &fileError{fmt.Sprintf("%s:%d", quote.Name(name), onLine.Line), onLine.Err}
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == name {
		err = failed.Err
	}
	return &fileError{quote.Name(name), err}
}

package mpi

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/progress"
)

// An ErrorClass is a kind of [Error], named as in C. Test for one with [errors.Is].
// MPI may report others than those declared here.
type ErrorClass string

// The classes that this package reports itself.
const (
	ErrArg      ErrorClass = "MPI_ERR_ARG"
	ErrBuffer   ErrorClass = "MPI_ERR_BUFFER"
	ErrComm     ErrorClass = "MPI_ERR_COMM"
	ErrCount    ErrorClass = "MPI_ERR_COUNT"
	ErrDims     ErrorClass = "MPI_ERR_DIMS"
	ErrFile     ErrorClass = "MPI_ERR_FILE"
	ErrIO       ErrorClass = "MPI_ERR_IO"
	ErrNoMem    ErrorClass = "MPI_ERR_NO_MEM"
	ErrOp       ErrorClass = "MPI_ERR_OP"
	ErrRank     ErrorClass = "MPI_ERR_RANK"
	ErrRequest  ErrorClass = "MPI_ERR_REQUEST"
	ErrRMARange ErrorClass = "MPI_ERR_RMA_RANGE"
	ErrRMASync  ErrorClass = "MPI_ERR_RMA_SYNC"
	ErrRoot     ErrorClass = "MPI_ERR_ROOT"
	ErrTag      ErrorClass = "MPI_ERR_TAG"
	ErrTopology ErrorClass = "MPI_ERR_TOPOLOGY"
	ErrTruncate ErrorClass = "MPI_ERR_TRUNCATE"
	ErrType     ErrorClass = "MPI_ERR_TYPE"
	ErrWin      ErrorClass = "MPI_ERR_WIN"
)

func (c ErrorClass) Error() string { return string(c) }

// An Error is a call that MPI failed, or that was refused before MPI saw it.
type Error struct {
	Call  string // such as "Recv"
	Class ErrorClass
	Text  string
}

func (e *Error) Error() string {
	return "mpi." + e.Call + ": " + e.Text
}

// Unwrap returns the class.
func (e *Error) Unwrap() error { return e.Class }

var (
	// ErrCancelled is the result of a receive that [Request.Cancel] withdrew.
	ErrCancelled = progress.ErrCancelled

	// ErrConcurrent is the result of two goroutines in collectives on one
	// communicator. Other ranks may have seen them in the other order, so both
	// calls fail, as does every later collective on that communicator.
	ErrConcurrent = errors.New("two goroutines called collectives on this communicator at once, " +
		"and MPI matches collectives by order alone; use github.com/millrace-hpc/millrace/collectives/, " +
		"which matches them by key, or give each goroutine its own Dup")
)

func refuse(call string, class ErrorClass, format string, args ...any) error {
	return &Error{call, class, fmt.Sprintf(format, args...)}
}

// checkContext returns an error if ctx is nil or has ended.
func checkContext(ctx context.Context, call string) error {
	if ctx == nil {
		return errNilContext(call)
	}
	return during(call, ctx.Err())
}

func errNilContext(call string) error { return refuse(call, ErrArg, "the context is nil") }

// during names the call in which err, which may be nil, arose.
func during(call string, err error) error {
	if err == nil {
		return nil
	}
	return wrap(call, err)
}

func wrap(call string, err error) error {
	if _, named := errors.AsType[*Error](err); named {
		return err
	}
	if failure, ok := errors.AsType[*libmpi.Error](err); ok {
		return &Error{call, ErrorClass(failure.Class), failure.Text}
	}
	return fmt.Errorf("mpi.%s: %w", call, err)
}

// named puts the name of the call that the program made in an error from one that it is built on.
func named(call string, err error) error {
	if failure, ok := errors.AsType[*Error](err); ok {
		return &Error{call, failure.Class, failure.Text}
	}
	return err
}

func rename(call string, err *error) { *err = named(call, *err) }

package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/panics"
)

// Exit statuses, which scripts rely on.
const (
	exitFailure = 1
	exitUsage   = 2
	exitDiffers = 3  // --truth or --expect differs
	exitResume  = 75 // stopped with a checkpoint; EX_TEMPFAIL in sysexits.h
)

// An exitError ends the command with a status of its own.
type exitError struct {
	error
	code int
}

func (e *exitError) Unwrap() error { return e.error }

// ExitCode is how mpi.Main learns the status.
func (e *exitError) ExitCode() int { return e.code }

func usageErrorf(format string, args ...any) error {
	return &exitError{fmt.Errorf(format, args...), exitUsage}
}

// exit ends the process at once, and says why.
func exit(err error) {
	fmt.Fprintln(os.Stderr, "millrace:", err)
	if libmpi.LosesStatus() {
		libmpi.AbortWithoutMPI(exitStatus(err))
	}
	os.Exit(exitStatus(err))
}

// exitOnPanic calls f, on a goroutine that has no caller to return an error to.
// Left to Go, a panic would end the process with the status of wrong usage.
func exitOnPanic(f func()) {
	if err := panics.Catch(func() error { f(); return nil }); err != nil {
		exit(err)
	}
}

// exitStatus returns the status with which an error ends the command.
func exitStatus(err error) int {
	if coded, ok := errors.AsType[*exitError](err); ok {
		return coded.code
	}
	return exitFailure
}

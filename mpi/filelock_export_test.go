package mpi

import (
	"testing"
	"time"
)

// SetFilePatience sets how long a call waits behind a collective one, under Init.
func SetFilePatience(t *testing.T, patience time.Duration) {
	before := filePatience
	filePatience = patience
	t.Cleanup(func() { filePatience = before })
}

// InFileCollective reports whether a goroutine has the turn for the file's collective calls.
func InFileCollective(f *File) bool { return InCollective(f.comm) }

// HoldsFileLock reports whether a goroutine keeps other calls on the file out of MPI.
func HoldsFileLock(f *File) bool { return len(f.lock.held) > 0 }

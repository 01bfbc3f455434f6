// Package mpi is MPI for Go. It loads Open MPI or MPICH when the program
// starts, so one binary, built with no MPI headers, runs under either.
//
// A program hands a function to [Main], and is started with mpirun or srun. One
// that shares its job with C or Python, or keeps its own main, calls [Init] instead.
// Calls keep the names and the order of arguments that they have in C, with the
// communicator first and a slice in place of pointer, count and datatype.
//
// # Buffers
//
// Elements may be booleans, numbers, or arrays and structs of those. A type
// that holds a pointer, string, slice or map is refused. Messages may be empty,
// or longer than 2 GiB. Lengths, ranks and tags are checked before MPI sees them.
//
// A blocking call has finished with its buffers when it returns, even with an
// error. A nonblocking call lends them to a [Request] until that is done.
//
// A [View] picks elements of a slice, such as a column or a list of indices, for the calls whose
// names end in View. A reduction takes arrays too, such as [3]float64, and combines them number by number.
//
// # Values
//
// The calls whose names end in Value take one Go value, and both sides name the
// same type. The value arrives whole, or the call gives [ErrType]. A type that can be
// an element is copied as it is; under [Init] it then matches C, and is not checked.
// Any other is encoded by [encoding/gob]: the types in an interface must be registered,
// and a value is refused if gob would drop a part of it, such as an unexported field
// that is not zero. The value itself may be nil.
//
// # Files and windows
//
// [OpenFile] begins MPI-IO, [AllocRemote] one-sided communication, and
// [AllocShared] shared memory. Spawning and intercommunicators are left out.
//
// # Mistakes
//
// Under [Main], ranks that disagree on a collective, or that wait for what can never
// come, fail the job with a report that names their lines. Under [Init] they act as in C.
//
// # Goroutines
//
// Any number of goroutines may send, receive, probe and wait at once. A
// goroutine that waits for long is parked, and holds no OS thread.
//
// Collectives are different, because MPI matches them by the order of the calls.
// Give each goroutine that needs them a communicator of its own with [Comm.Dup],
// or use package collectives, which matches by key. See [ErrConcurrent].
//
// Only what MPI can withdraw takes a context: receives, probes and waits. To
// bound a send or a collective, start its nonblocking form and wait for that.
package mpi

// Package progress is the progress engine: the one place that owns MPI requests.
// It keeps their buffers safe for MPI to use, polls them, and ends those that are left
// at shutdown. Like MPI itself, there is one in a process. It checks no arguments.
//
// # Who owns a buffer
//
// MPI does, from the start of a [Transfer] or a [Collective] until that is done.
// For that long the engine keeps the buffer alive and pinned, whether or not the
// caller keeps the [Request]. Where an RDMA registration cache is on, the buffer is
// staged: MPI sees only a copy, in memory from malloc.
//
// The same holds for the [Origins] of one-sided calls. It holds for a persistent request
// from [Transfer.Init] until [Request.Free], or until the garbage collector frees it.
//
// # Who polls
//
// MPI moves data only while it is called, and a goroutine that blocks in it
// holds a spinning thread. So a wait has three stages:
//
//  1. The goroutine polls once in C, for some microseconds. That is as quick as blocking in MPI.
//  2. It spins: it repeats that poll for up to a millisecond. Between polls it looks at its
//     context, and other goroutines may run. Only one goroutine at a time, the spinner, does this.
//  3. It parks, and leaves the request to the poller: one goroutine that tests
//     all such requests together, and sleeps longer the longer nothing happens.
//
// A poll's patience is how long it may stay in C, testing again and again. With none, it tests once.
//
// A caller with a polling loop of its own, as the data channel has for shared
// memory, starts its requests in a [Queue] and polls that from its loop. It
// hands what is left to the poller with [Repeat] when its loop ends.
package progress

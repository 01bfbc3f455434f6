// Package progress is the progress engine: the one place that owns MPI
// requests. It lends their buffers to MPI, polls them, and drains what is left
// at shutdown. Like MPI itself, there is one in a process. It checks no arguments.
//
// # Who owns a buffer
//
// MPI does, from the start of a [Transfer] or a [Collective] until that is done.
// For that long the engine keeps the buffer alive and pinned, whether or not the
// caller keeps the [Request]. Where a registration cache is on, MPI sees only a
// staged copy of it. The same holds for the [Origins] of one-sided calls, and for
// a persistent request from its making until it is freed, or is dropped while not under way.
//
// # Who polls
//
// MPI moves data only while it is called, and a goroutine that blocks in it
// holds a spinning thread. So a wait has three stages:
//
//  1. The goroutine polls in C, which is as quick as blocking in MPI.
//  2. It does so in slices, between which other goroutines may run and it looks
//     at its context. Only one goroutine at a time spins like this.
//  3. It parks, and leaves the request to the poller: one goroutine that tests
//     all such requests together, and sleeps longer the longer nothing happens.
//
// A caller with a polling loop of its own, as the data channel has for shared
// memory, starts its requests in a [Queue] and polls that from its loop. It
// hands what is left to the poller with [Repeat] when its loop ends.
package progress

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
// MPI moves data only while it is called, and a goroutine that blocks in it holds a spinning thread. The data
// channel's shared memory must be polled too. Each such thing is a [Source], and a wait on any has the same stages:
//
//	goroutine    spins: polls for itself ──▶ parks ·································▶ runs again
//	                                           │                                        ▲
//	background                                 └──▶ polls every source ──▶ sleeps ──▶ polls
//
// Only one goroutine at a time spins on a source, for about a millisecond at most; see [Waiter]. The background is
// one goroutine for the whole process. It sleeps longer the longer nothing happens, as each source's [Outlook] allows.
//
// A poll's patience is how long it may stay in C, testing again and again. With none, it tests once.
package progress

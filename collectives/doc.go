// Package collectives is a data channel between ranks that any goroutine may
// use at any time, over MPI ([Open]) or in one process ([Run]).
//
// MPI matches collectives by the order of calls, which goroutines don't keep.
// Here every call has a [Key], and calls match by group and key:
//
//	err := collectives.AllReduce(ctx, all.Key("loss"), values, collectives.Sum)
//
// A finished key may be used again, with any type or length. One rank may run
// one collective on a key at a time. Sends and receives may overlap, and never
// meet a collective of the same key.
//
// # Elements
//
// A slice's elements may be booleans, numbers, or arrays and structs of those, as in
// package mpi. Any other type is refused. Ranks must agree on the underlying type.
// A reduction takes numbers, or arrays of them such as [3]float64.
//
// # Mistakes
//
// Ranks that disagree on kind, type, length, op or root all get a
// [MismatchError]. At a context's deadline, a [DeadlineError] names the ranks
// that did not arrive. [Group.Abort] fails every call on every rank with an
// [AbortError].
//
// # Buffers and cancellation
//
// A buffer belongs to a call until the call returns, however it returns. After
// an error, a buffer that the call may write holds unspecified values. The dst
// and src of one call may overlap in any way, except that [AllToAll] refuses that.
//
// Cancelling never waits for a peer. A cancelled [Send] delivers nothing, and a
// cancelled [Recv] loses nothing. A collective that one rank gives up, through
// its context or an invalid argument, spends its key: peers finish that call
// correctly or fail, and later collectives on the key fail with [ErrKeySpent].
package collectives

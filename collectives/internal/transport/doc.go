// Package transport carries frames between the ranks of a data channel. It knows
// nothing of what they mean.
//
// A rank sends a [Frame] over its [Link] to another rank, whose [Receiver] is
// given it. Frames between two ranks arrive in the order in which they were sent,
// and sending never waits for the other rank. There are three kinds of link:
//
//	Between                Frames travel                    Buffers can be lent
//	ranks of one process   as a call of the Receiver        yes
//	processes of one host  through a ring in shared memory  yes
//	hosts                  as MPI messages                  no
//
// A [Loan] lets the other rank read a large buffer in place, which saves copying
// it into frames.
//
// Between hosts, the link is a [Streamer] instead: MPI reads a large buffer where
// it lies, a chunk at a time.
//
// [Local] makes the first kind of link, and [Connect] the other two. Their frames
// arrive only when somebody looks for them, which is the job of a [Poller].
package transport

package transport

import (
	"github.com/millrace-hpc/millrace/collectives/internal/shm"
	"github.com/millrace-hpc/millrace/internal/kernel/vec"
)

// A Link carries frames to one rank, in order. Any goroutine may use it, and its
// methods never wait for that rank.
type Link interface {
	// Send has finished with the frame's key and payload when it returns. It may
	// deliver the frame before then, so the caller must hold no lock that a
	// Receiver takes.
	Send(f Frame)
	// Lend returns a loan of data, for a frame on this link to carry, or nil if
	// the other rank has no way to read it. soon says that the other rank is
	// about to read it, so that a copy made now would still be in cache.
	Lend(data []byte, soon bool) Loan
	// Limits returns the sizes that suit the link.
	Limits() Limits
}

// A Streamer is a Link that can send from the caller's own memory. A stream is the
// chunks of one payload, and has a number other than zero.
type Streamer interface {
	// SendChunk sends data, which is not empty, in order with the link's frames.
	// It goes on reading data until it calls this rank's [Receiver.ChunkSent]. A
	// caller that can't wait may change or drop data sooner, but what arrives may
	// then be anything, and it must tell the other rank so.
	SendChunk(stream uint64, data []byte)
}

// A Receiver is where one rank's frames arrive.
type Receiver interface {
	// Deliver acts on a frame, and may send others, but must not wait. It must
	// copy the key and payload if it keeps them.
	Deliver(f Frame)
	// DeliverChunk is Deliver for a chunk from a Streamer. The receiver releases it.
	DeliverChunk(from int, stream uint64, chunk *Buffer)
	// ChunkSent says that a Streamer has finished with one chunk of this rank's. It
	// is never called from within SendChunk.
	ChunkSent(stream uint64)
	// Fail reports that frames may have been lost. No damaged frame is ever
	// delivered, and from then on only Fatal and Closing ones are sure to be sent.
	Fail(err error)
}

// Limits are the sizes that suit a link, in bytes.
type Limits struct {
	Eager  int // the largest payload worth sending before its receiver is ready
	Early  int // the largest worth streaming before then
	Chunk  int // the payload of each frame of a stream; a multiple of every element size
	Window int // how far a stream may run ahead of its receiver
}

// A Loan is a buffer of one rank that another may read in place.
//
// A loan ends exactly once: either the borrower finishes reading it, or the lender
// reclaims it first. So the lender can have its buffer back at any moment, and
// the borrower always knows whether what it read was good.
type Loan interface {
	// Read is for the borrower. It writes the buffer to a sink of the same size.
	// If it reports false, the lender had reclaimed the buffer, and the sink
	// may hold anything.
	Read(to Sink) (ok bool, err error)
	// Reclaim is for the lender, which must call it once, whether or not the
	// loan was read. It reports whether the loan was still unread.
	Reclaim() (unread bool)
}

// A Sink is where a payload goes.
type Sink struct {
	Bytes   []byte
	Combine vec.Func // how data is merged into Bytes; nil overwrites them
}

// Put writes part of a payload, which begins at the given offset.
func (s Sink) Put(offset int, data []byte) {
	dst := s.Bytes[offset:][:len(data)]
	if s.Combine == nil {
		vec.Copy(dst, data)
	} else {
		s.Combine(dst, data)
	}
}

// pieceSize is the most bytes of a loan that are written to a sink at a time. Go
// can't preempt the assembly that does it.
const pieceSize = 256 << 10

// An Endpoint is one rank's links to all ranks, itself included.
type Endpoint struct {
	Link   func(rank int) Link // makes a link on demand; asking twice gives the same one
	Poller *Poller             // nil if no link needs polling
	Region *shm.Region         // which the other ranks of the host have mapped; nil if none has
	Remote bool                // other ranks are in other processes, and so must close together
	// Hosts holds, for each rank, the lowest rank of its host. It is nil unless
	// there are several hosts, and one of them has several ranks.
	Hosts []int32
	// Shared counts the other ranks that are reached through shared memory.
	Shared int
	// NotShared says why the host's other ranks, if there are any, are not.
	NotShared error
}

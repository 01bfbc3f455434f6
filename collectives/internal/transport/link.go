package transport

import "github.com/millrace-hpc/millrace/internal/vec"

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

// A Receiver is where one rank's frames arrive.
type Receiver interface {
	// Deliver acts on a frame, and may send others, but must not wait. It must
	// copy the key and payload if it keeps them.
	Deliver(f Frame)
	// Fail reports that frames may have been lost. No damaged frame is ever
	// delivered, and from then on only Fatal ones are sure to be sent.
	Fail(err error)
}

// Limits are the sizes that suit a link, in bytes.
type Limits struct {
	Eager  int // the largest payload worth sending before its receiver is ready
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
	Links  []Link  // by rank
	Poller *Poller // nil if no link needs polling
	Arena  Arena
}

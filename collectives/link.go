package collectives

import "github.com/millrace-hpc/millrace/internal/vec"

// A link carries frames to one rank, in order. Its methods never wait for that
// rank. A link may deliver within send, so the caller must not hold channel.mu.
type link interface {
	// send has finished with the frame's payload when it returns.
	send(f frame)
	limits() limits
}

// limits are a link's preferred sizes, in bytes.
type limits struct {
	eager  int // the largest message that goes without being asked for
	chunk  int // one frame of a stream; a multiple of every element size
	window int // how far a stream may run ahead of its receiver
}

// A lender is a link whose far end may be able to read this rank's memory.
//
// A loan ends exactly once: either the receiver takes it, after reading every
// byte, or the sender revokes it. So a sender can have its buffer back at any
// moment, and a receiver always knows whether what it read was good.
type lender interface {
	// lend describes data in offer, or returns nil if it can't be lent. The
	// result, which must be called once, reports whether it revoked the loan.
	lend(offer *frame, data []byte) (end func() (revoked bool))
	// take reads a loan from the link's far end, and reports whether it was
	// still good.
	take(offer *frame, to sink) (bool, error)
}

// A sink is where a payload goes.
type sink struct {
	bytes   []byte
	combine vec.Func // nil to overwrite
}

func (s sink) write(offset int, data []byte) {
	dst := s.bytes[offset:][:len(data)]
	if s.combine == nil {
		vec.Copy(dst, data)
	} else {
		s.combine(dst, data)
	}
}

// pieceSize is the bytes that one uninterruptible copy or combination takes.
const pieceSize = 256 << 10

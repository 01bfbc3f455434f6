package mpi

import (
	"testing"

	"github.com/millrace-hpc/millrace/internal/progress"
)

// SetPieceBytes reaches the path of a huge reduction with a small one.
func SetPieceBytes(t *testing.T, bytes int) {
	s := running.Load()
	before := s.pieceBytes
	s.pieceBytes = bytes
	t.Cleanup(func() { s.pieceBytes = before })
}

// Oversubscribed reports whether blocking collectives yield.
func Oversubscribed() bool { return running.Load().oversubscribed }

// Parked reports whether the poller has the request.
func Parked(r *Request) bool { return r.pending.Queued() }

// Pending returns how many requests are not done.
var Pending = progress.Pending

// InCollective reports whether a goroutine has the communicator's turn.
func InCollective(c *Comm) bool { return c.turn.taken.Load() }

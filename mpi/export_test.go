package mpi

import "testing"

// SetPieceBytes reaches the path of a huge reduction with a small one.
func SetPieceBytes(t *testing.T, bytes int) {
	before := pieceBytes
	pieceBytes = bytes
	t.Cleanup(func() { pieceBytes = before })
}

// Crowded reports whether blocking collectives yield.
func Crowded() bool { return crowded }

// Parked reports whether the poller has the request.
func Parked(r *Request) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.watched
}

// Pending returns how many requests are not done.
func Pending() int {
	live.Lock()
	defer live.Unlock()
	return len(live.requests)
}

// InCollective reports whether a goroutine has the communicator's turn.
func InCollective(c *Comm) bool { return c.turn.taken.Load() }

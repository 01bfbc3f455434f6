package mpi

import "testing"

// SetOversubscribed makes collectives take the path of a machine with too few cores, or with
// enough, whatever this one has. Every rank must call it, while none is in a collective.
func SetOversubscribed(t *testing.T, oversubscribed bool) {
	s := running.Load()
	before := s.oversubscribed
	s.oversubscribed = oversubscribed
	t.Cleanup(func() { s.oversubscribed = before })
}

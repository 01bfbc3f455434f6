package transport

import "github.com/millrace-hpc/millrace/collectives/internal/shm"

// An Arena is memory that the other ranks of the host have mapped, so that they
// read a loan of it with no system call. The zero Arena has no room.
type Arena struct{ region *shm.Region }

// Alloc returns n zeroed bytes, or nil if there is no room.
func (a Arena) Alloc(n int) []byte {
	if a.region == nil || n == 0 {
		return nil
	}
	return a.region.Alloc(n)
}

// Holds reports whether b lies in the arena.
func (a Arena) Holds(b []byte) bool { return a.region != nil && a.region.Holds(b) }

// Free releases what Alloc returned. It ignores memory from elsewhere.
func (a Arena) Free(b []byte) error {
	if !a.Holds(b) {
		return nil
	}
	return a.region.Free(b)
}

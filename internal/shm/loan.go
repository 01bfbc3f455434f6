package shm

import (
	"sync"

	"github.com/millrace-hpc/millrace/internal/vec"
)

// A loan lets a peer read some of this process's memory. Its slot in the owner's
// segment holds its id until the first of the two sides to end it swaps that for zero.

// A ledger hands out the indices of control.loans, and the staging area.
type ledger struct {
	mu      sync.Mutex // guards the rest
	free    []uint16
	issued  uint16
	staging extents
}

// Lend opens a loan, whose id must be new and not zero. It fails if too many are open.
func (s *Segment) Lend(id uint64) (slot uint16, ok bool) {
	t := &s.ledger
	t.mu.Lock()
	defer t.mu.Unlock()
	switch n := len(t.free); {
	case n > 0:
		slot, t.free = t.free[n-1], t.free[:n-1]
	case t.issued < loanSlots:
		slot = t.issued
		t.issued++
	default:
		return 0, false
	}
	s.loans[slot].Store(id)
	return slot, true
}

// Reclaim frees a loan's slot, and reports whether the loan was still open.
func (s *Segment) Reclaim(slot uint16) (revoked bool) {
	revoked = s.loans[slot].Swap(0) != 0
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	s.ledger.free = append(s.ledger.free, slot)
	return revoked
}

// Stage returns a copy of data, which is not empty, within the segment, or nil if there is no room.
func (s *Segment) Stage(data []byte) []byte {
	s.ledger.mu.Lock()
	offset, ok := s.ledger.staging.take(roundUp(len(data), lineSize))
	s.ledger.mu.Unlock()
	if !ok {
		return nil
	}
	staged := s.memory[offset:][:len(data)]
	vec.Copy(staged, data)
	return staged
}

// Unstage releases what Stage returned. Its pages stay, for the next.
func (s *Segment) Unstage(staged []byte) {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	s.ledger.staging.give(int(Address(staged)-s.card.Base), roundUp(len(staged), lineSize))
}

// Holds reports whether b lies in the segment, where every peer can View it.
func (s *Segment) Holds(b []byte) bool { return s.view(Address(b), len(b)) != nil }

// Lent reports whether a loan is still open.
func (p *Peer) Lent(slot uint16, id uint64) bool { return p.loans[slot].Load() == id }

// Settle ends a loan that has been read. If it reports false, the owner had
// revoked the loan, and what was read may be anything.
func (p *Peer) Settle(slot uint16, id uint64) bool { return p.loans[slot].CompareAndSwap(id, 0) }

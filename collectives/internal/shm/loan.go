package shm

import "sync"

// A Loan is permission for a peer to read a buffer of the region's owner. It is
// plain data, which the owner sends to the peer along with the buffer's address.
//
// While the loan is open, its slot in the owner's region holds its ID. Either
// side ends it by swapping that for zero: the peer once it has read the buffer
// ([Peer.Settle]), or the owner to have the buffer back ([Region.Reclaim]). Only
// one swap can succeed, so both sides agree on whether the buffer was delivered.
type Loan struct {
	ID   uint64 // never zero, and never used twice
	Slot int
}

// A slotPool hands out the indices of control.loans.
type slotPool struct {
	mu     sync.Mutex // guards the rest
	free   []int      // slots that have been used, and are free again
	unused int        // the first slot that has never been used
	lastID uint64
}

// Lend opens a loan. It fails if too many are open.
func (r *Region) Lend() (loan Loan, ok bool) {
	p := &r.slots
	p.mu.Lock()
	defer p.mu.Unlock()
	switch n := len(p.free); {
	case n > 0:
		loan.Slot, p.free = p.free[n-1], p.free[:n-1]
	case p.unused < loanSlots:
		loan.Slot = p.unused
		p.unused++
	default:
		return Loan{}, false
	}
	p.lastID++
	loan.ID = p.lastID
	r.loans[loan.Slot].Store(loan.ID)
	return loan, true
}

// Reclaim frees a loan's slot, and reports whether the loan was still open. The
// owner must call it once for each loan.
func (r *Region) Reclaim(loan Loan) (revoked bool) {
	revoked = r.loans[loan.Slot].Swap(0) != 0
	r.slots.mu.Lock()
	defer r.slots.mu.Unlock()
	r.slots.free = append(r.slots.free, loan.Slot)
	return revoked
}

// Lent reports whether a loan of the peer's is still open.
func (p *Peer) Lent(loan Loan) bool { return p.loans[loan.Slot].Load() == loan.ID }

// Settle ends a loan whose buffer has been read. If it reports false, the owner
// had reclaimed the buffer, and what was read may be anything.
func (p *Peer) Settle(loan Loan) bool { return p.loans[loan.Slot].CompareAndSwap(loan.ID, 0) }

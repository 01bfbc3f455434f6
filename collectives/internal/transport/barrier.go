package transport

import "sync/atomic"

// A Barrier is one rank's part in a nonblocking barrier, which is used once. The ranks
// form a binary tree, with rank 0 at its root:
//
//	     0         Arrivals go up: a rank tells its parent once it has
//	   /   \       arrived itself, and each of its children has told it.
//	  1     2
//	 / \   / \     The release starts at the root, and comes down.
//	3   4 5   6
//
// Its user carries the two signals between ranks. Any goroutine may call its methods.
type Barrier struct {
	rank, size int
	signals    BarrierSignals
	missing    atomic.Int32 // of this rank and its children, those that have not arrived
}

// BarrierSignals are what a Barrier does. They run within Arrive and Release.
type BarrierSignals struct {
	Arrive   func(parent int) // must lead to a call of Arrive on that rank
	Release  func(child int)  // must lead to a call of Release on that rank
	Released func()           // says that every rank has arrived, and that this one's children have been signalled
}

// NewBarrier returns the barrier of one of size ranks.
func NewBarrier(rank, size int, signals BarrierSignals) *Barrier {
	b := &Barrier{rank: rank, size: size, signals: signals}
	first, end := b.children()
	b.missing.Store(int32(1 + end - first))
	return b
}

func (b *Barrier) children() (first, end int) {
	return min(2*b.rank+1, b.size), min(2*b.rank+3, b.size)
}

// Arrive counts the arrival of this rank, or of one child with all the ranks below it.
func (b *Barrier) Arrive() {
	if b.missing.Add(-1) > 0 {
		return
	}
	if b.rank == 0 {
		b.Release()
	} else {
		b.signals.Arrive((b.rank - 1) / 2)
	}
}

// Release passes on the parent's signal that every rank has arrived.
func (b *Barrier) Release() {
	for child, end := b.children(); child < end; child++ {
		b.signals.Release(child)
	}
	b.signals.Released()
}

package mpi

// How Main notices a collective that a rank will never join.
//
// Each rank counts the collectives that it starts on each communicator. When its
// function returns, it sends each final count to the next rank of that
// communicator, round a ring. If the counts differ, or come to, then somewhere on
// the ring a rank has started more than the rank before it ever will.

import (
	"fmt"
	"hash/fnv"
	"sync"
	"sync/atomic"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// A tally counts this rank's collectives on one communicator.
type tally struct {
	id   uint64 // the same on all its ranks
	next int    // the next of its ranks, as a rank of the world
	// sharedWithC says that C may have made collectives on it, which are not counted.
	sharedWithC atomic.Bool

	turn    *turn // of the communicator; only its holder calls begin
	started atomic.Uint64

	mu       sync.Mutex // is held to write lastCall, and to read it without the turn
	lastCall string
}

func (t *tally) begin(call string) {
	if call != t.lastCall {
		t.mu.Lock()
		t.lastCall = call
		t.mu.Unlock()
	}
	t.started.Add(1)
}

// A finalCount is how many collectives a rank had started on a communicator when it returned.
type finalCount struct{ id, started uint64 }

// keptAfterFree is how many freed communicators are still counted, since a rank
// often frees one just before it returns.
const keptAfterFree = 256

// tallies holds those of a session.
type tallies struct {
	mu    sync.Mutex // guards the fields below
	byID  map[uint64]*tally
	freed []uint64
	heard map[int][]finalCount // by the world's rank that sent them
}

// open starts to count on a communicator, which is the world if it has no parent.
func (ts *tallies) open(c, parent *Comm) error {
	if c.size == 1 || c.session.matchesC || parent != nil && parent.tally == nil {
		return nil
	}
	inWorld, err := libmpi.InWorld(c.handle, []int32{0, int32((c.rank + 1) % c.size)})
	if err != nil {
		return err
	}
	c.tally = &tally{next: int(inWorld[1]), turn: &c.turn}
	if parent != nil {
		// One collective of the parent makes communicators that have no rank in common.
		id := fnv.New64a()
		fmt.Fprint(id, parent.tally.id, parent.tally.started.Load(), inWorld[0])
		c.tally.id = id.Sum64()
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.byID[c.tally.id] = c.tally
	return nil
}

// retire notes that a communicator has been freed.
func (ts *tallies) retire(t *tally) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.freed = append(ts.freed, t.id); len(ts.freed) > keptAfterFree {
		delete(ts.byID, ts.freed[0])
		ts.freed = ts.freed[1:]
	}
}

// forget stops counting on a communicator whose ranks are known to disagree.
func (ts *tallies) forget(t *tally) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	delete(ts.byID, t.id)
}

// final returns the counts to send as this rank returns, by the world's rank to send them to.
func (ts *tallies) final() map[int][]finalCount {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	counts := map[int][]finalCount{}
	for id, t := range ts.byID {
		counts[t.next] = append(counts[t.next], finalCount{id, t.started.Load()})
	}
	return counts
}

func (ts *tallies) hear(rank int, counts []finalCount) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.heard[rank] = counts
}

// check returns an error if this rank has started a collective that a rank which has returned never joined.
func (ts *tallies) check(me int) error {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for rank, counts := range ts.heard {
		for _, final := range counts {
			if t := ts.byID[final.id]; t != nil {
				if call, ahead := t.aheadOf(final.started); ahead {
					return fmt.Errorf("rank %d: started mpi.%s, but rank %d has returned from mpi.Main and will never join it", me, call, rank)
				}
			}
		}
	}
	return nil
}

func (t *tally) aheadOf(final uint64) (call string, ahead bool) {
	ahead = t.started.Load() > final && (t.turn.taken.Load() || !t.sharedWithC.Load())
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lastCall, ahead
}

package checker

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/mpi/internal/stacks"
)

// A Comm is what the checker needs of a communicator.
type Comm interface {
	Rank() int
	Size() int
	// InCollective reports whether a goroutine is in the collective that began last.
	InCollective() bool
	// Unreceived describes a message that has arrived, and leaves it there. Source and tag may be Any.
	Unreceived(source, tag int) (Envelope, bool)
}

// A Log is what the checker knows of one communicator on this rank. Its methods are safe for concurrent use.
type Log struct {
	checker *Checker
	id      uint64 // the same on all its ranks

	used      atomic.Bool // a transfer has started since the last tick
	unchecked atomic.Bool

	// Only the goroutine that has the communicator's turn begins a collective, and it seldom
	// takes a lock. It writes the call's byte in the open page, and then counts it in started.
	started atomic.Uint64
	digest  uint64
	latest  *note

	mu     sync.Mutex // is held to change the fields below, and to read them without the turn
	open   page       // its Order has room for calls to come
	full   pages
	freed  bool
	ledger ledger

	// The checker's mutex guards the rest.
	comm             Comm // nil while only the rank before has spoken of it
	made             stacks.Stack
	next             int    // the next of its ranks, as a rank of the world
	ticked           uint64 // started, at the last tick
	read, readDigest uint64 // as far as unread has gone
	waiter           *waiter
	ring             ringState
	heard            time.Duration // when it last had news, from either side
}

// Origin returns the id of a communicator that the latest collective has made. That
// may make several, so first is the new one's rank 0, as a rank of the world.
func (l *Log) Origin(first int) uint64 { return mix(mix(l.id, l.Started()), uint64(first)) }

const worldID = 1

// WorldID is [Log.Origin] for the world.
func WorldID(int) uint64 { return worldID }

// SelfID is [Log.Origin] for the communicator of one process.
func SelfID(rank int) uint64 { return worldID + 1 + uint64(rank) }

// Open starts the log of a communicator that the caller has just made. next is its rank after this one, in the world.
func (c *Checker) Open(id uint64, comm Comm, next int) *Log {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.logOf(id)
	l.comm, l.next = comm, next
	stacks.Capture(&l.made)
	return l
}

func (c *Checker) logOf(id uint64) *Log {
	l := c.logs[id]
	if l == nil {
		l = &Log{checker: c, id: id}
		c.logs[id] = l
	}
	l.heard = c.clock
	return l
}

// Begin notes a collective, before MPI hears of it. If its Count is Uneven, Account must follow.
// The caller has the communicator's turn.
func (l *Log) Begin(call *Call) {
	if l.checker.decided.Load() { // what ranks do as they clean up is no mistake
		return
	}
	before := l.started.Load()
	var n *note
	if l.latest != nil && before < l.open.last() {
		n = l.latest.next
	}
	if n == nil || !n.call.repeats(call) || !stacks.IsCurrent(&n.stack) {
		var stack stacks.Stack
		stacks.Capture(&stack)
		n = l.noteOf(call, &stack)
	}
	l.open.Order[before-l.open.First] = n.index
	l.latest, l.digest = n, l.digest+term(n.Signature, before)
	l.started.Store(before + 1)
}

// noteOf is for a call that was not the one expected. It turns the page if that is full.
func (l *Log) noteOf(call *Call, stack *stacks.Stack) *note {
	l.mu.Lock()
	defer l.mu.Unlock()
	if before := l.started.Load(); before == l.open.last() || len(l.open.Notes) == notesInPage {
		if before > 0 {
			l.open.Order, l.open.End = l.open.Order[:before-l.open.First], l.digest
			l.full.add(l.open)
		}
		room := min(max(2*len(l.open.Order), callsInFirstPage), callsInPage)
		l.open, l.latest = page{First: before, Digest: l.digest, Order: make([]uint8, room)}, nil
	}
	n := l.open.noteOf(call, *stack)
	if l.latest != nil {
		l.latest.next = n
	}
	return n
}

// unread returns the notes that it has not returned before, and whether the communicator has been freed.
func (l *Log) unread() (fresh pages, freed bool) {
	l.mu.Lock()
	all, open := l.full, l.open
	open.Order, freed, l.full = open.Order[:l.started.Load()-open.First], l.freed, nil
	l.mu.Unlock()
	for i, p := range append(all, open) {
		if p.last() <= l.read {
			continue
		}
		if p.First < l.read {
			p.First, p.Digest, p.Order = l.read, l.readDigest, p.Order[l.read-p.First:]
		}
		if i == len(all) {
			p.End = p.digestAfter(len(p.Order))
		}
		fresh, l.read, l.readDigest = append(fresh, p), p.last(), p.End
	}
	return fresh, freed
}

// Started returns how many collectives have begun.
func (l *Log) Started() uint64 { return l.started.Load() }

// Use notes that a transfer starts, which shows that the rank is not stuck. The Log may be nil.
func (l *Log) Use() {
	if l != nil && !l.used.Load() {
		l.used.Store(true)
	}
}

// Uncheck says that the log may not show the collectives that MPI sees, so that it can't be compared. The Log may be nil.
func (l *Log) Uncheck() {
	if l != nil && !l.unchecked.Load() {
		l.unchecked.Store(true)
		l.checker.someUnchecked.Store(true)
	}
}

// Close says that the communicator has been freed. The Log may be nil.
func (l *Log) Close() {
	if l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.freed = true
	}
}

// on names the communicator at the end of a sentence, unless it is the world.
func (c *Checker) on(l *Log) string {
	switch {
	case l.id == worldID:
		return ""
	case l.comm.Size() == 1:
		return ", on a communicator of one rank"
	}
	return ", on the communicator from " + c.placeOf(&l.made).String()
}

package progress

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// live holds every request whose buffers MPI may touch.
var live liveSet

type liveSet struct {
	mu       sync.Mutex // guards slots, used and each slot's index
	slots    []*slot    // those in use, and then up to maxFreeSlots that are kept for reuse
	used     int
	usedHint atomic.Int32 // a copy of used, for reading without the lock; exact only from firstSweep up
	reclaimer
}

const maxFreeSlots = 1024

// takeLocked returns a slot that no request has yet.
func (s *liveSet) takeLocked() *slot {
	if s.used == len(s.slots) {
		s.slots = append(s.slots, &slot{index: s.used})
	}
	if s.used++; s.used >= firstSweep {
		s.usedHint.Store(int32(s.used))
	}
	return s.slots[s.used-1]
}

func (s *liveSet) release(freed ...*slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, slot := range freed {
		slot.use = use{}
		s.releaseLocked(slot)
	}
}

// releaseLocked takes back a slot that has no use.
func (s *liveSet) releaseLocked(freed *slot) {
	if s.used--; freed.index != s.used {
		last := s.slots[s.used]
		s.slots[freed.index], s.slots[s.used] = last, freed
		last.index, freed.index = freed.index, s.used
	}
	if last := len(s.slots) - 1; last >= s.used+maxFreeSlots {
		s.slots[last].shield.discard(0)
		s.slots = slices.Delete(s.slots, last, last+1)
	}
	if s.used >= firstSweep-1 {
		s.usedHint.Store(int32(s.used))
	}
}

// requests returns the live requests. Those of blocking calls are included only if blocking is set.
func (s *liveSet) requests(blocking bool) (requests []*Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, slot := range s.slots[:s.used] {
		r := slot.request
		if slot.persistent != nil {
			r = slot.persistent.request.Value()
		}
		if r != nil && (blocking || !slot.blocking) {
			requests = append(requests, r)
		}
	}
	return requests
}

func (s *liveSet) hasPersistent() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.slots[:s.used], func(s *slot) bool { return s.persistent != nil })
}

// Pending returns how many requests are live: not done, or persistent and not freed.
func Pending() int {
	live.mu.Lock()
	defer live.mu.Unlock()
	return live.used
}

// Unfinished tests every nonblocking call, and returns those that are not done.
func Unfinished() []*Request { return slices.DeleteFunc(live.requests(false), (*Request).Done) }

// Uses reports whether any part of memory is a buffer of a persistent request, or of a call that is not done.
func Uses(memory []byte) bool {
	if originsUse(memory) {
		return true
	}
	live.mu.Lock()
	defer live.mu.Unlock()
	return slices.ContainsFunc(live.slots[:live.used], func(s *slot) bool {
		if c := s.collective; c != nil {
			return libmpi.Overlap(memory, c.Send) || libmpi.Overlap(memory, c.Recv)
		}
		return libmpi.Overlap(memory, s.buffer)
	})
}

// drainFor bounds the wait at shutdown for sends and collectives that no peer may ever match.
const drainFor = 250 * time.Millisecond

// Draining reports whether [Drain] has begun, after which no request can be started.
func Draining() bool { return libmpi.StartsStopped() }

// Drain refuses new requests, and ends those that the program has left pending,
// since MPI_Finalize can crash on them.
func Drain() {
	libmpi.StopStarts()
	for !waiter.takeTurn() { // a blocking call that has the turn may have started too
		yieldCore()
	}
	waiter.endTurn()
	left := live.requests(true)

	ctx, cancel := context.WithTimeout(context.Background(), drainFor)
	defer cancel()
	polled := map[*Queue]bool{nil: true, &parkedRequests.Queue: true}
	for _, r := range left {
		r.Cancel()
		if q := r.currentQueue(); !polled[q] { // the queue's own loop may have stopped
			polled[q] = true
			NewWaiter(task(func() bool {
				q.Poll()
				return ctx.Err() != nil
			})).Wake()
		}
	}
	for _, r := range left {
		r.Wait(ctx, nil)
		_ = r.Free() // this frees a persistent request that is done, and refuses any other
	}
}

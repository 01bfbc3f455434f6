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
	mu       sync.Mutex // guards requests, and each one's index
	requests []*Request
	crowd    atomic.Int32 // the number of requests, kept up only from firstSweep on
	draining atomic.Bool
	reclaimer
}

func (s *liveSet) add(r *Request) {
	s.mu.Lock()
	r.index = len(s.requests)
	s.requests = append(s.requests, r)
	if len(s.requests) >= firstSweep {
		s.crowd.Store(int32(len(s.requests)))
	}
	s.mu.Unlock()
}

func (s *liveSet) remove(r *Request) {
	s.mu.Lock()
	last := len(s.requests) - 1
	s.requests[r.index] = s.requests[last]
	s.requests[r.index].index = r.index
	s.requests[last] = nil
	s.requests = s.requests[:last]
	if last >= firstSweep-1 {
		s.crowd.Store(int32(last))
	}
	s.mu.Unlock()
}

// Pending returns how many requests are not done.
func Pending() int {
	live.mu.Lock()
	defer live.mu.Unlock()
	return len(live.requests)
}

// Lends reports whether a call that is not done, or a persistent request, uses any of some memory.
func Lends(memory []byte) bool {
	if originsLend(memory) {
		return true
	}
	live.mu.Lock()
	defer live.mu.Unlock()
	// A request's buffers don't change while it is in the set.
	return slices.ContainsFunc(live.requests, func(r *Request) bool {
		if c := r.collective; c != nil {
			return libmpi.Overlap(memory, c.Send) || libmpi.Overlap(memory, c.Recv)
		}
		return libmpi.Overlap(memory, r.buffer)
	})
}

// drainFor bounds the wait at shutdown for sends and collectives that no peer may ever match.
const drainFor = 250 * time.Millisecond

// Drain ends the requests that the program has left behind, on which MPI_Finalize can crash.
func Drain() {
	live.draining.Store(true)
	live.mu.Lock()
	left := slices.Clone(live.requests)
	live.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), drainFor)
	defer cancel()
	polled := map[*Queue]bool{nil: true, &poller.queue: true}
	for _, r := range left {
		r.Cancel()
		r.mu.Lock()
		q := r.queue
		r.mu.Unlock()
		if !polled[q] { // its owner may have stopped polling
			polled[q] = true
			Repeat(func() bool {
				q.Poll()
				return ctx.Err() != nil
			})
		}
	}
	for _, r := range left {
		r.Wait(ctx)
		_ = r.Free() // which refuses all but a persistent request that is done
	}
}

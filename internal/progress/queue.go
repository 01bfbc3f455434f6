package progress

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// A Queue is a set of requests that are tested together, with one call to MPI.
// They advance only when someone calls Poll. Its methods are safe for concurrent
// use, and the zero Queue is empty.
type Queue struct {
	length atomic.Int32
	large  atomic.Int32 // requests of more than largeBytes

	// Joining and cancelling have a lock of their own, so as not to wait for a poll.
	inbox struct {
		sync.Mutex
		joined, cancelled []*Request
	}

	polling  sync.Mutex // guards the fields below
	requests []*Request
	handles  []libmpi.Handle // by the index of their request
	tester   libmpi.Tester
}

// Start is like [Transfer.Start], for a request that the queue polls. If test is set, it also
// tests the request once. That ends most small sends at once. But if the request is not done, MPI
// goes on to look for arrivals, which on a network costs a system call.
func (q *Queue) Start(t *Transfer, r *Request, owner Owner, test bool) (done bool) {
	patience := libmpi.NoTest
	if test {
		patience = 0
	}
	if t.start(r, owner, patience) {
		return true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.underWayLocked() && r.queue == nil { // Drain may have ended it, or parked on it
		q.addLocked(r)
	}
	return false
}

// addLocked takes over a request, whose lock is held.
func (q *Queue) addLocked(r *Request) {
	r.queue = q
	q.length.Add(1)
	q.inbox.Lock()
	defer q.inbox.Unlock()
	q.inbox.joined = append(q.inbox.joined, r)
}

// cancel has the next poll cancel one of the queue's requests.
func (q *Queue) cancel(r *Request) {
	q.inbox.Lock()
	q.inbox.cancelled = append(q.inbox.cancelled, r)
	q.inbox.Unlock()
	if q == &parkedRequests.Queue {
		waiter.Wake()
	}
}

// Len returns how many of the queue's requests are not done.
func (q *Queue) Len() int { return int(q.length.Load()) }

// Poll tests every request once, and reports whether any has ended. The owners
// of those that have are told before it returns.
func (q *Queue) Poll() bool {
	if q.Len() == 0 {
		return false
	}
	q.polling.Lock()
	defer q.polling.Unlock()
	q.admitLocked()
	return q.testLocked(0) > 0
}

// admitLocked takes in the requests that have joined, and cancels those that were asked for.
func (q *Queue) admitLocked() {
	q.inbox.Lock()
	for _, r := range q.inbox.joined {
		// Only the queue changes the handle of a request that has joined it.
		q.requests, q.handles = append(q.requests, r), append(q.handles, r.handle)
		if r.size() > largeBytes {
			q.large.Add(1)
		}
	}
	clear(q.inbox.joined)
	cancelled := q.inbox.cancelled
	q.inbox.joined, q.inbox.cancelled = q.inbox.joined[:0], nil
	q.inbox.Unlock()

	for _, r := range cancelled {
		r.mu.Lock()
		if r.slot != nil && r.cancelled && r.queue == q { // a persistent request may have started again
			r.cancelLocked()
		}
		r.mu.Unlock()
	}
}

// testLocked polls until MPI completes some handles or patience runs out, and returns how many it completed.
func (q *Queue) testLocked(patience time.Duration) int {
	completions, failure := q.tester.Some(q.handles, patience)
	if failure != nil {
		for i := range q.requests {
			completions = append(completions, libmpi.Completion{Index: i})
		}
	}
	// Removing a request moves the last one into its place. Going from the back keeps the remaining indices right.
	slices.SortFunc(completions, func(a, b libmpi.Completion) int { return b.Index - a.Index })
	for _, c := range completions {
		r := q.requests[c.Index]
		large := r.size() > largeBytes
		r.mu.Lock()
		if failure != nil {
			r.abandonLocked(failure)
		} else {
			r.completeLocked(&c.Outcome, c.Err, nil)
		}
		if r.underWayLocked() {
			q.handles[c.Index] = r.handle
		} else {
			q.removeLocked(c.Index, large)
		}
		r.mu.Unlock()
	}
	return len(completions)
}

func (q *Queue) removeLocked(i int, large bool) {
	if large {
		q.large.Add(-1)
	}
	last := len(q.requests) - 1
	q.requests[i], q.handles[i] = q.requests[last], q.handles[last]
	q.requests[last] = nil
	q.requests, q.handles = q.requests[:last], q.handles[:last]
	q.length.Add(-1)
}

package progress

import (
	"context"
	"iter"
	"runtime"
	"slices"
	"time"
)

// pollTime is how long one patient poll stays in C.
const pollTime = 20 * time.Microsecond

// pollTimeFor returns pollTime, plus the time that so many bytes take at 2 GB/s.
func pollTimeFor(bytes int) time.Duration { return min(pollTime+time.Duration(bytes/2), longSpin) }

// patienceFor returns how long to poll for a message of so many bytes, and counts them
// in the spinner's pacer. Only the spinner may be patient.
func patienceFor(bytes int, patient bool) time.Duration {
	if !patient {
		return 0
	}
	waiter.pacer.work += bytes
	return pollTimeFor(bytes)
}

// spin repeats try until that reports an end, for a bounded time.
func spin(ctx context.Context, try func(patient bool) (end bool)) bool {
	return waiter.Spin(ctx, false, func(patient bool) Event { return endedIf(try(patient)) })
}

// Parking is called as a wait parks, and its result when that has woken. It may be nil.
type Parking func() (woken func())

// park returns what the wait must call when it has woken.
func (p Parking) park() (woken func()) {
	told := func() {}
	if p != nil {
		told = p()
	}
	since := waiter.Park()
	return func() {
		waiter.Unpark(since)
		told()
	}
}

// Wait reports whether the request was done before ctx ended.
func (r *Request) Wait(ctx context.Context, parking Parking) bool {
	return r.doneAtOnce || r.spin(ctx) || r.park(ctx, parking)
}

func (r *Request) spin(ctx context.Context) (done bool) {
	spin(ctx, func(patient bool) bool {
		var queued bool
		done, queued = r.poll(patient)
		return done || queued
	})
	return done
}

func (r *Request) park(ctx context.Context, parking Parking) bool {
	return park(ctx, func(yield func(int, *Request) bool) { yield(0, r) }, parking)
}

// Requests are some requests, each with an index of the caller's.
type Requests = iter.Seq2[int, *Request]

// TestAny returns the index of a request that is done, or -1.
func TestAny(requests Requests) int {
	index, _ := firstDone(requests)
	if index < 0 {
		runtime.Gosched() // a caller that loops must not starve the background
	}
	return index
}

// WaitAny returns the index of a request that is done, or -1 if ctx ends before any is.
func WaitAny(ctx context.Context, requests Requests, parking Parking) (index int) {
	spin(ctx, func(bool) bool {
		var unqueued int
		index, unqueued = firstDone(requests)
		return index >= 0 || unqueued == 0
	})
	if index < 0 && park(ctx, requests, parking) {
		index, _ = firstDone(requests)
	}
	return index
}

// firstDone returns the index of a request that is done, or -1. unqueued counts the
// requests before that which no queue has, and which the caller must therefore go on testing.
func firstDone(requests Requests) (index, unqueued int) {
	for i, r := range requests {
		done, queued := r.poll(false)
		if done {
			return i, unqueued
		}
		if !queued {
			unqueued++
		}
	}
	return -1, unqueued
}

// WaitFor calls try until that reports an end, first by spinning and then from the background. try
// may poll for the patience that it is given, and must itself report an end once ctx has ended.
func WaitFor(ctx context.Context, try func(patience time.Duration) (end bool), parking Parking) {
	if spin(ctx, func(patient bool) bool { return try(patienceFor(0, patient)) }) {
		return
	}
	defer parking.park()()
	ended := make(chan struct{})
	NewWaiter(task(func() bool {
		if !try(0) {
			return false
		}
		close(ended)
		return true
	})).Wake()
	<-ended
}

// park leaves the requests to the background, and reports whether one was done before ctx ended.
func park(ctx context.Context, requests Requests, parking Parking) (done bool) {
	if ctx.Err() != nil {
		return false
	}
	ended := make(chan struct{}, 1)
	for _, r := range requests {
		if done = !r.subscribe(ended); done {
			break
		}
	}
	if !done {
		defer parking.park()()
		select {
		case <-ended:
			done = true
		case <-ctx.Done():
		}
	}
	for _, r := range requests {
		r.unsubscribe(ended)
	}
	return done
}

// subscribe returns false if the request is done already.
func (r *Request) subscribe(ended chan<- struct{}) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.underWayLocked() {
		return false
	}
	r.waiters = append(r.waiters, ended)
	if r.queue == nil {
		parkedRequests.addLocked(r)
		waiter.Wake()
	}
	return true
}

func (r *Request) unsubscribe(ended chan<- struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.slot != nil {
		r.waiters = slices.DeleteFunc(r.waiters, func(w chan<- struct{}) bool { return w == ended })
	}
}

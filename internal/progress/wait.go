package progress

import (
	"context"
	"iter"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// pollTime is how long one patient poll stays in C.
	pollTime = 20 * time.Microsecond
	// spinFor is how long a wait spins. After that long, the delay of being woken by the poller adds only a few percent.
	spinFor = time.Millisecond
)

// pollTimeFor returns pollTime, plus the time that so many bytes take at 2 GB/s.
func pollTimeFor(bytes int) time.Duration { return min(pollTime+time.Duration(bytes/2), spinFor) }

// patienceFor returns how long to poll for a message of so many bytes, and counts them
// in the spinner's Pacer. Only the spinner may be patient.
func patienceFor(bytes int, patient bool) time.Duration {
	if !patient {
		return 0
	}
	spinner.work += bytes
	return pollTimeFor(bytes)
}

// spinner is held by the one goroutine that may spin.
var spinner token

type token struct {
	taken atomic.Bool
	Pacer // guarded by taken
}

func (t *token) take() bool { return t.taken.CompareAndSwap(false, true) }
func (t *token) drop()      { t.taken.Store(false) }

// spin repeats try until that reports an end, for a bounded time. If another
// goroutine is spinning, it tries once, and without patience.
func spin(ctx context.Context, try func(patient bool) (end bool)) {
	if ctx.Err() != nil || !spinner.take() {
		try(false)
		return
	}
	defer spinner.drop()
	spinner.Step(0)
	if try(true) {
		return
	}
	// With a second processor, Gosched would only wake a thread for nothing.
	alone := runtime.GOMAXPROCS(0) == 1
	for start := time.Now(); ctx.Err() == nil && time.Since(start) < spinFor; {
		if alone {
			runtime.Gosched()
		}
		if try(true) {
			return
		}
	}
}

// Wait reports whether the request was done before ctx ended.
func (r *Request) Wait(ctx context.Context) bool { return r.Spin(ctx) || r.Park(ctx) }

// Spin is the first part of Wait, which takes a millisecond at most.
func (r *Request) Spin(ctx context.Context) (done bool) {
	spin(ctx, func(patient bool) bool {
		var queued bool
		done, queued = r.poll(patient)
		return done || queued
	})
	return done
}

// Park is the rest of Wait.
func (r *Request) Park(ctx context.Context) bool {
	return r.Done() || park(ctx, func(yield func(int, *Request) bool) { yield(0, r) })
}

// Requests are some requests, each with an index of the caller's.
type Requests = iter.Seq2[int, *Request]

// TestAny returns the index of a request that is done, or -1.
func TestAny(requests Requests) int {
	index, _ := firstDone(requests)
	if index < 0 {
		runtime.Gosched() // a caller that loops must not starve the poller
	}
	return index
}

// SpinAny is [Request.Spin] for any of some requests. It returns the index of one that is done, or -1.
func SpinAny(ctx context.Context, requests Requests) (index int) {
	spin(ctx, func(bool) bool {
		for start := time.Now(); ; {
			var unqueued int
			if index, unqueued = firstDone(requests); index >= 0 || unqueued == 0 {
				return true
			}
			if time.Since(start) > pollTime {
				return false
			}
		}
	})
	return index
}

// ParkAny follows SpinAny. It returns -1 if ctx ends before any request is done.
func ParkAny(ctx context.Context, requests Requests) int {
	if !park(ctx, requests) {
		return -1
	}
	index, _ := firstDone(requests)
	return index
}

// Parking is called as a blocking call parks, and its result when that has woken.
type Parking = func() (woken func())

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

// WaitFor calls try until that reports an end, first by spinning and then from the poller. try
// may poll for the patience that it is given, and must itself report an end once ctx has ended.
func WaitFor(ctx context.Context, try func(patience time.Duration) (end bool), parking Parking) {
	ended := false
	spin(ctx, func(patient bool) bool {
		if patient {
			ended = try(pollTime)
		} else {
			ended = try(0)
		}
		return ended
	})
	if ended {
		return
	}
	defer parking()()
	signal := make(chan struct{})
	Repeat(func() bool {
		if !try(0) {
			return false
		}
		close(signal)
		return true
	})
	<-signal
}

// park leaves the requests to the poller, and reports whether one was done before ctx ended.
func park(ctx context.Context, requests Requests) (done bool) {
	if ctx.Err() != nil {
		return false
	}
	signal := make(chan struct{}, 1)
	for _, r := range requests {
		if done = !r.subscribe(signal); done {
			break
		}
	}
	if !done {
		select {
		case <-signal:
			done = true
		case <-ctx.Done():
		}
	}
	for _, r := range requests {
		r.unsubscribe(signal)
	}
	return done
}

// subscribe returns false if the request is done already.
func (r *Request) subscribe(signal chan<- struct{}) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.underWayLocked() {
		return false
	}
	r.waiters = append(r.waiters, signal)
	if r.queue == nil {
		poller.queue.addLocked(r)
		poller.wake(nil)
	}
	return true
}

func (r *Request) unsubscribe(signal chan<- struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.slot != nil {
		r.waiters = slices.DeleteFunc(r.waiters, func(w chan<- struct{}) bool { return w == signal })
	}
}

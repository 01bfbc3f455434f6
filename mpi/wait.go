package mpi

// Waiting has three stages. A goroutine first polls in C, which is as quick as
// blocking in MPI. It does so in slices, between which it lets other goroutines
// run and looks at its context. Then it parks, and leaves the polling to the
// poller. Only one goroutine at a time polls for itself; the rest park at once.

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
)

const (
	slice = 20 * time.Microsecond
	// spinFor is long enough that being woken by the poller adds only a few percent.
	spinFor = time.Millisecond
)

// sliceFor lengthens a slice by the time that a message takes at 2 GB/s.
func sliceFor(bytes int) time.Duration { return min(slice+time.Duration(bytes/2), spinFor) }

// spinner is the right to poll for oneself.
var spinner token

type token struct {
	taken atomic.Bool
	pacer // guarded by taken
}

func (t *token) take() bool { return t.taken.CompareAndSwap(false, true) }
func (t *token) drop()      { t.taken.Store(false) }

// spin repeats try until that reports an end, for a bounded time. If another
// goroutine is spinning, it tries once, and without patience.
func spin(ctx context.Context, bytes int, try func(patient bool) (end bool)) {
	if ctx.Err() != nil || !spinner.take() {
		try(false)
		return
	}
	defer spinner.drop()
	spinner.step(bytes)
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

// wait reports whether the request was done before ctx ended.
func (r *Request) wait(ctx context.Context) (done bool) {
	spin(ctx, r.size, func(patient bool) bool {
		var watched bool
		done, watched = r.poll(patient)
		return done || watched
	})
	return done || park(ctx, r)
}

// park leaves the requests to the poller, and reports whether one was done before ctx ended.
func park(ctx context.Context, requests ...*Request) bool {
	if ctx.Err() != nil {
		return false
	}
	signal := make(chan struct{}, 1)
	for _, r := range requests {
		if r.isNull() {
			continue
		}
		if !r.subscribe(signal) {
			return true
		}
		defer r.unsubscribe(signal)
	}
	select {
	case <-signal:
		return true
	case <-ctx.Done():
		return false
	}
}

// subscribe returns false if the request is done already.
func (r *Request) subscribe(signal chan<- struct{}) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.done {
		return false
	}
	r.waiters = append(r.waiters, signal)
	if !r.watched {
		r.watched = true
		poller.watch(r)
	}
	return true
}

func (r *Request) unsubscribe(signal chan<- struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiters = slices.DeleteFunc(r.waiters, func(w chan<- struct{}) bool { return w == signal })
}

// await waits without limit for a request that has just been started, or has failed to start.
func await(r *Request, err error) error {
	if err == nil {
		_, err = r.Wait(context.Background())
	}
	return err
}

// WaitAll waits for every request that is not nil, and joins their errors. If
// ctx ends first, it returns that error, and the requests go on.
func WaitAll(ctx context.Context, requests ...*Request) error {
	if ctx == nil {
		return errNilContext("WaitAll")
	}
	var failures []error
	for _, r := range requests {
		if r.isNull() {
			continue
		}
		if done, _ := r.poll(false); !done && !r.wait(ctx) {
			return during(r.call, ctx.Err())
		}
		if r.err != nil {
			failures = append(failures, r.err)
		}
	}
	return errors.Join(failures...)
}

// TestAll reports whether every request that is not nil is done, and if so joins their errors.
func TestAll(requests ...*Request) (done bool, err error) {
	for _, r := range requests {
		if r.isNull() {
			continue
		}
		if _, done, _ := r.Test(); !done {
			return false, nil
		}
	}
	return true, WaitAll(context.Background(), requests...)
}

// TestAny finds a request that is done, sets it to nil in the slice, and returns
// its index and result. The index is -1 if there is none.
func TestAny(requests []*Request) (index int, status Status, err error) {
	index, _ = firstDone(requests)
	if index < 0 {
		runtime.Gosched() // a caller that loops must not starve the poller
		return index, Status{}, nil
	}
	return takeResult(requests, index)
}

// WaitAny is like [TestAny], but waits for a request to be done. The index is
// -1 if all are nil, or with ctx's error if that ends first.
func WaitAny(ctx context.Context, requests []*Request) (index int, status Status, err error) {
	if ctx == nil {
		return -1, Status{}, errNilContext("WaitAny")
	}
	var polled int
	spin(ctx, 0, func(bool) bool {
		for start := time.Now(); ; {
			if index, polled = firstDone(requests); index >= 0 || polled == 0 || time.Since(start) > slice {
				return index >= 0 || polled == 0
			}
		}
	})
	if index < 0 {
		if !slices.ContainsFunc(requests, func(r *Request) bool { return !r.isNull() }) {
			return index, Status{}, nil
		}
		if !park(ctx, requests...) {
			return index, Status{}, during("WaitAny", ctx.Err())
		}
		index, _ = firstDone(requests)
	}
	return takeResult(requests, index)
}

// firstDone returns an index or -1, and how many requests it tested in vain that the poller does not have.
func firstDone(requests []*Request) (index, polled int) {
	for i, r := range requests {
		if r.isNull() {
			continue
		}
		done, watched := r.poll(false)
		if done {
			return i, polled
		}
		if !watched {
			polled++
		}
	}
	return -1, polled
}

func takeResult(requests []*Request, index int) (int, Status, error) {
	r := requests[index]
	requests[index] = nil
	return index, r.status, r.err
}

package mpi

import (
	"context"
	"errors"
	"slices"

	"github.com/millrace-hpc/millrace/internal/progress"
)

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
		if !r.pending.Await(ctx) {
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
	for _, r := range pendingOf(requests) {
		if !r.Test() {
			return false, nil
		}
	}
	return true, WaitAll(context.Background(), requests...)
}

// TestAny finds a request that is done, sets it to nil in the slice, and returns
// its index and result. The index is -1 if there is none.
func TestAny(requests []*Request) (index int, status Status, err error) {
	if index = progress.TestAny(pendingOf(requests)); index < 0 {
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
	if !slices.ContainsFunc(requests, func(r *Request) bool { return !r.isNull() }) {
		return -1, Status{}, nil
	}
	if index = progress.WaitAny(ctx, pendingOf(requests)); index < 0 {
		return index, Status{}, during("WaitAny", ctx.Err())
	}
	return takeResult(requests, index)
}

// pendingOf skips the requests that are nil.
func pendingOf(requests []*Request) progress.Requests {
	return func(yield func(int, *progress.Request) bool) {
		for i, r := range requests {
			if !r.isNull() && !yield(i, &r.pending) {
				return
			}
		}
	}
}

func takeResult(requests []*Request, index int) (int, Status, error) {
	r := requests[index]
	requests[index] = nil
	return index, r.status, r.err
}

package mpi

import (
	"context"
	"errors"
	"slices"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/progress"
	"github.com/millrace-hpc/millrace/mpi/internal/checker"
)

// WaitAll waits for every request that is not nil, and joins their errors. If
// ctx ends first, it returns that error, and the requests go on.
func WaitAll(ctx context.Context, requests ...*Request) error {
	if ctx == nil {
		return errNilContext("WaitAll")
	}
	var failures []error
	var batch [libmpi.Batch]*progress.Request
	for len(requests) > 0 {
		n, rest := nextBatch(&batch, requests)
		these := requests[:len(requests)-len(rest)]
		if requests = rest; progress.SpinAll(ctx, batch[:n]) {
			continue
		}
		for i := range pendingOf(these) {
			if err := these[i].wait(ctx); err != nil {
				return err
			}
			if _, err := these[i].result(); err != nil {
				failures = append(failures, err)
			}
		}
	}
	return errors.Join(failures...)
}

// nextBatch puts the first n requests that are not nil in a batch, and returns those that follow.
func nextBatch(batch *[libmpi.Batch]*progress.Request, requests []*Request) (n int, rest []*Request) {
	for rest = requests; len(rest) > 0 && n < len(batch); rest = rest[1:] {
		if !rest[0].isNull() {
			batch[n] = &rest[0].pending
			n++
		}
	}
	return n, rest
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
// its index and result. The index is -1 if there is none. A persistent request is
// set to nil too, so pass a copy of a slice that is to be started again.
func TestAny(requests []*Request) (index int, status Status, err error) {
	if index = progress.TestAny(pendingOf(requests)); index < 0 {
		return index, Status{}, nil
	}
	return takeResult(requests, index)
}

// WaitAny is like [TestAny], but waits for a request to be done. The index is
// -1 if all are nil, or with ctx's error if that ends first.
func WaitAny(ctx context.Context, requests []*Request) (index int, status Status, err error) {
	if index, err = awaitAny(ctx, "WaitAny", requests); index < 0 {
		return index, Status{}, err
	}
	return takeResult(requests, index)
}

func awaitAny(ctx context.Context, call string, requests []*Request) (index int, err error) {
	if ctx == nil {
		return -1, errNilContext(call)
	}
	if !slices.ContainsFunc(requests, func(r *Request) bool { return !r.isNull() }) {
		return -1, nil
	}
	index = progress.WaitAny(ctx, pendingOf(requests), func() (woken func()) {
		var targets []checker.Target
		for _, r := range pendingOf(requests) {
			targets = append(targets, targetOf(r))
		}
		return running.Load().checker.Park(ctx, targets...)
	})
	if index < 0 {
		err = during(call, ctx.Err())
	}
	return index, err
}

// TestSome is like [TestAny] for all the requests that are done. It returns their
// indices in ascending order, the Status of each, and their errors joined.
func TestSome(requests []*Request) (indices []int, statuses []Status, err error) {
	return takeResults(requests, progress.TestAny(pendingOf(requests)))
}

// WaitSome is like [TestSome], but waits for a request to be done. There are no
// indices if all are nil, or with ctx's error if that ends first.
func WaitSome(ctx context.Context, requests []*Request) (indices []int, statuses []Status, err error) {
	first, err := awaitAny(ctx, "WaitSome", requests)
	if first < 0 {
		return nil, nil, err
	}
	return takeResults(requests, first)
}

// takeResults takes the request at first, unless that is -1, and each later one that is done.
func takeResults(requests []*Request, first int) (indices []int, statuses []Status, err error) {
	if first < 0 {
		return nil, nil, nil
	}
	var failures []error
	for i, r := range pendingOf(requests) {
		if i == first || i > first && r.Done() {
			_, status, err := takeResult(requests, i)
			indices, statuses, failures = append(indices, i), append(statuses, status), append(failures, err)
		}
	}
	return indices, statuses, errors.Join(failures...)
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
	status, err := requests[index].result()
	requests[index] = nil
	return index, status, err
}

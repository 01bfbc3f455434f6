package progress

import (
	"context"
	"slices"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// A batch is requests that go to MPI in one call, since crossing into C takes as long as a small
// message. It holds their locks. So while it has any, its user may only try for another lock.
type batch struct {
	requests [libmpi.Batch]*Request
	n        int
	retired  [libmpi.Batch]*slot // of the requests that have ended
	ended    int
}

func (b *batch) add(r *Request) {
	b.requests[b.n] = r
	b.n++
}

func (b *batch) retire(s *slot) {
	b.retired[b.ended] = s
	b.ended++
}

// unlock releases the slots first, since a request's buffer may be freed as soon as that is seen to be done.
func (b *batch) unlock() {
	if b.ended > 0 {
		live.release(b.retired[:b.ended]...)
	}
	for _, r := range b.requests[:b.n] {
		r.mu.Unlock()
	}
	b.n, b.ended = 0, 0
}

// SpinAll polls up to [libmpi.Batch] requests together, for a millisecond at most. It reports whether all are done, with no error.
func SpinAll(ctx context.Context, requests []*Request) (succeeded bool) {
	if !slices.ContainsFunc(requests, func(r *Request) bool { return !r.doneAtOnce || r.slot != nil }) {
		return true
	}
	spin(ctx, func(patient bool) (end bool) {
		var polled bool
		succeeded, polled = pollAll(requests, patient)
		return succeeded || !polled
	})
	return succeeded
}

// pollAll is [Request.poll] for several requests. polled is false if it could test none,
// because a queue or another goroutine has each that is not done.
func pollAll(requests []*Request, patient bool) (succeeded, polled bool) {
	var b batch
	var outs [libmpi.Batch]libmpi.Outcome
	left, bytes := len(requests), 0
	for _, r := range requests {
		switch {
		case r.doneAtOnce && r.slot == nil:
			left--
		case !r.mu.TryLock():
		case r.underWayLocked() && r.queue == nil:
			out := &outs[b.n]
			out.Pending, out.NoEnvelope, out.NotCancelled = r.handle, r.sends, !r.cancelled
			bytes += r.size()
			b.add(r)
		default:
			if r.succeededLocked() {
				left--
			}
			r.mu.Unlock()
		}
	}
	if polled = b.n > 0; polled {
		libmpi.TestAll(outs[:b.n], patienceFor(bytes, patient), func(i int, err error) {
			r := b.requests[i]
			r.completeLocked(&outs[i], err, &b)
			if r.succeededLocked() {
				left--
			}
		})
		b.unlock()
	}
	return left == 0, polled
}

func (r *Request) succeededLocked() bool {
	return r.slot == nil || r.handle == 0 && r.result.Err == nil
}

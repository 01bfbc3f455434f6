package progress

import (
	"context"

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

// SpinAll polls up to [libmpi.Batch] requests together, for a millisecond at most, and reports whether all are done.
func SpinAll(ctx context.Context, requests []*Request) (done bool) {
	spin(ctx, func(patient bool) (end bool) {
		var polled bool
		done, polled = pollAll(requests, patient)
		return done || !polled
	})
	return done
}

// pollAll is [Request.poll] for several requests. polled is false if it could test none,
// because a queue or another goroutine has each that is not done.
func pollAll(requests []*Request, patient bool) (done, polled bool) {
	var b batch
	var outs [libmpi.Batch]libmpi.Outcome
	left, bytes := 0, 0
	for _, r := range requests {
		if !r.mu.TryLock() {
			left++
			continue
		}
		if r.underWayLocked() {
			if left++; r.queue == nil {
				out := &outs[b.n]
				out.Pending, out.NoEnvelope, out.NotCancelled = r.handle, r.sends, !r.cancelled
				bytes += r.size()
				b.add(r)
				continue
			}
		}
		r.mu.Unlock()
	}
	if polled = b.n > 0; polled {
		libmpi.TestAll(outs[:b.n], patienceFor(bytes, patient), func(i int, err error) {
			if b.requests[i].completeLocked(&outs[i], err, &b); !b.requests[i].underWayLocked() {
				left--
			}
		})
		b.unlock()
	}
	return left == 0, polled
}

package progress

import (
	"time"
)

// parkedRequests are those that the background tests, since their goroutines have parked.
var parkedRequests requestSource

// waiter serves every wait for a request.
var waiter = NewWaiter(&parkedRequests)

type requestSource struct{ Queue }

// MPI may move a message of more than largeBytes only while both ranks poll, and does not say that it has moved any. So while
// one is pending, a poll lasts for shortPoll, and times its tests. If that shows data moving, confirmingPoll must show it too.
const (
	largeBytes                = 256 << 10
	shortPoll, confirmingPoll = 40 * time.Microsecond, 200 * time.Microsecond
)

func (q *requestSource) Outlook() *Outlook {
	if q.large.Load() > 0 {
		return Transferring
	}
	return Awaited
}

func (q *requestSource) Poll() Event {
	q.polling.Lock()
	defer q.polling.Unlock()
	q.admitLocked()
	var patience time.Duration
	if q.tester.Timed = q.large.Load() > 0; q.tester.Timed {
		patience = shortPoll
	}
	completed := q.testLocked(patience)
	// A slow test may only mean that the thread was interrupted. If it was data, the next tests are slow too.
	if completed == 0 && q.tester.Busy > shortPoll/2 {
		completed = q.testLocked(confirmingPoll)
	}
	switch {
	case q.Len() == 0:
		return Ended
	case completed > 0:
		return Readied
	case q.tester.Busy > shortPoll/2:
		return Moved
	}
	return Nothing
}

// A task is a Source that the background calls in each of its rounds, until it reports its end.
type task func() (ended bool)

func (task) Outlook() *Outlook { return Awaited }

func (t task) Poll() Event { return endedIf(t()) }

func endedIf(ended bool) Event {
	if ended {
		return Ended
	}
	return Nothing
}

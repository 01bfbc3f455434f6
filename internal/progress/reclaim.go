package progress

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// MPI frees a request only when it is tested, which nobody does for one that the
// program has dropped. So all are tested each time that their number has doubled,
// which adds at most two tests to the cost of each.
type reclaimer struct {
	// sweepAt is the number of live requests at which to sweep next, less firstSweep.
	sweepAt atomic.Int32

	sweeping sync.Mutex // guards fullAt
	fullAt   time.Time  // when a sweep at the limit last freed nothing
}

const (
	firstSweep = 1024
	// At the limit, a new call waits this long for a peer to finish some older ones.
	fullPatience = time.Second
)

// limit returns the most requests that may be pending. MPICH aborts past
// 262,144, which include its own, and the table of RecvGuards has 1,048,576 places.
func limit() int {
	if libmpi.Loaded().Family == libmpi.MPICHFamily {
		return 250_000
	}
	return 1_048_000
}

// makeRoom precedes each nonblocking call.
func (s *liveSet) makeRoom() error {
	if s.crowd.Load() < firstSweep+s.sweepAt.Load() {
		return nil
	}
	return s.reclaim()
}

func (s *liveSet) reclaim() error {
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	most := limit()
	// A caller that goes on after the error gets it again at once.
	if Pending() < most || time.Since(s.fullAt) > fullPatience {
		s.sweep()
		if Pending() >= most && s.hasPersistent() {
			runtime.GC() // which finds those that were dropped, however little garbage they make
		}
		for start := time.Now(); Pending() >= most && time.Since(start) < fullPatience; s.sweep() {
			time.Sleep(time.Millisecond)
		}
		s.fullAt = time.Time{}
	}
	s.sweepAt.Store(int32(max(min(2*Pending(), most)-firstSweep, 0)))
	if Pending() < most {
		return nil
	}
	if s.fullAt.IsZero() {
		s.fullAt = time.Now()
	}
	return &libmpi.Error{Class: "MPI_ERR_NO_MEM",
		Text: fmt.Sprintf("%d requests are pending, which is the limit with this MPI; wait for some, cancel them, or free those that are persistent", most)}
}

// sweep tests every request that nobody else may be testing.
func (s *liveSet) sweep() {
	for _, r := range s.requests(false) {
		r.poll(false)
	}
}

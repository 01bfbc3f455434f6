package progress

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// A reclaimer frees the requests that the program has dropped. MPI frees a request only when it is
// tested, and nobody would test those. So a sweep, which is a call of Unfinished, tests all live requests each time that their
// number has doubled. On average that adds at most two tests to each request.
type reclaimer struct {
	// The next sweep is when firstSweep + sweepAt requests are live, so that the zero reclaimer is ready.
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

// makeRoom is called before each nonblocking call. It sweeps if that is due, and fails if the limit is reached.
func (s *liveSet) makeRoom() error {
	if s.usedHint.Load() < firstSweep+s.sweepAt.Load() {
		return nil
	}
	return s.reclaim()
}

func (s *liveSet) reclaim() error {
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	most := limit()
	// Within fullPatience of a failure, it fails again without waiting, or a loop that ignores errors would crawl.
	if Pending() < most || time.Since(s.fullAt) > fullPatience {
		Unfinished()
		if Pending() >= most && s.hasPersistent() {
			runtime.GC() // dropped persistent requests are too small to cause a collection themselves
		}
		for start := time.Now(); Pending() >= most && time.Since(start) < fullPatience; Unfinished() {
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

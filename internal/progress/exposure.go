package progress

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// An Exposure is this rank's part of a window, as a Source.
//
// Many MPIs serve a one-sided call only while its target polls, and don't tell the target that they have. A rank
// that is waiting for something else would sleep between any two such calls. So each part has a doorbell: a
// byte past its end, which origins set along with their calls. While it keeps being set, the background stays awake.
type Exposure struct {
	mu       sync.Mutex // guards doorbell and closed, and is held for one poll
	doorbell *byte      // nil if the part has none
	closed   bool
}

// exposedWindows counts the Exposures that are open.
var exposedWindows atomic.Int32

// ringEvery is how often an origin rings a target's doorbell, at most. It is well within the time that the target stays awake.
const ringEvery = time.Millisecond

// Expose has the background serve one-sided calls whenever a goroutine is parked, until Close.
func Expose(doorbell *byte) *Exposure {
	e := &Exposure{doorbell: doorbell}
	exposedWindows.Add(1)
	NewWaiter(e).Wake()
	return e
}

// Close must precede the freeing of the window.
func (e *Exposure) Close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
	exposedWindows.Add(-1)
	background.wake()
}

// Outlook is Quiet while the rank is computing, since it may have no core to spare.
func (*Exposure) Outlook() *Outlook {
	if background.parked.Load() == 0 {
		return Quiet
	}
	return Awaited
}

// Poll reports Moved if the doorbell has been rung.
func (e *Exposure) Poll() (event Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed || Draining() {
		return Ended
	}
	if background.parked.Load() == 0 {
		return Nothing
	}
	_, _ = libmpi.Probe(libmpi.World, libmpi.AnySource, libmpi.AnyTag, false, 0) // any call that polls would do
	_ = libmpi.WhileRunning(func() {                                             // after shutdown there is no doorbell
		if e.doorbell != nil && *e.doorbell != 0 {
			*e.doorbell, event = 0, Moved
		}
	})
	return event
}

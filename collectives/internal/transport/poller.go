package transport

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-hpc/millrace/collectives/internal/shm"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/progress"
)

// A Poller looks for frames from other processes, and delivers them. It is a [progress.SharedSource], on
// which goroutines wait as package progress describes.
//
// Its other methods tell it what it can't see in the frames, so that it can judge when polling is
// worth a core. A nil Poller has nothing to poll, and those methods do nothing.
type Poller struct {
	receiver Receiver
	waiter   *progress.Waiter
	region   *shm.Region // nil if there are no shared links
	shared   []*sharedLink
	mpi      *mpiTransport // nil if no rank is reached through MPI
	epoch    time.Time     // time.Since reads one clock, where time.Now reads two

	polling sync.Mutex    // held by the one goroutine that is delivering frames
	readied atomic.Uint32 // how many parked goroutines have ever been made ready to run
	streams atomic.Int32  // streams under way, in either direction

	closing   atomic.Bool
	abandoned atomic.Bool   // Close has stopped waiting for the other ranks
	stopped   chan struct{} // closed once the background has polled for the last time
	ended     bool          // the same, for the background itself
}

func newPoller(receiver Receiver) *Poller {
	p := &Poller{receiver: receiver, epoch: time.Now(), stopped: make(chan struct{})}
	p.waiter = progress.NewWaiter(p)
	return p
}

// Start begins to deliver frames in the background.
func (p *Poller) Start() {
	if p == nil {
		return
	}
	if p.mpi != nil { // now, so that the channel has all its memory once it is open
		p.polling.Lock()
		p.mpi.postReceives()
		p.polling.Unlock()
	}
	p.waiter.Wake()
}

// guard runs f, and reports whether it returned. It tells the receiver of a panic.
func (p *Poller) guard(f func()) bool {
	err := panics.Catch(func() error { f(); return nil })
	if err != nil {
		p.receiver.Fail(err)
	}
	return err == nil
}

// Poll is the background's, which also finishes the closing.
func (p *Poller) Poll() progress.Event {
	if p.ended {
		return progress.Ended
	}
	closing := p.closing.Load()
	event := progress.Ended // if the poll panics, there is no other until somebody wakes the background
	returned := p.guard(func() { event = p.poll() })
	if p.ended = closing && (!returned || p.drained()); p.ended {
		close(p.stopped)
		return progress.Ended
	}
	return event
}

// Outlook says how often the links need polling.
func (p *Poller) Outlook() *progress.Outlook {
	switch {
	case p.streams.Load() > 0 || p.backlogged() || p.mpi != nil && p.mpi.streaming.Load() > 0:
		return progress.Transferring
	case p.mpi == nil:
		return progress.Quiet
	case p.waiter.Parked() > 0 || p.closing.Load():
		return progress.Awaited
	}
	return progress.Listening
}

// Arm makes sure that no frame in shared memory goes unnoticed.
func (p *Poller) Arm() (event progress.Event) {
	if p.region != nil {
		p.region.Arm()
		p.guard(func() { event = p.poll() })
	}
	return event
}

func (p *Poller) poll() progress.Event {
	p.polling.Lock()
	defer p.polling.Unlock()
	readied := p.readied.Load()
	return p.eventOf(p.pollLocked(), readied)
}

func (p *Poller) pollLocked() (moved bool) {
	for _, l := range p.shared {
		moved = l.poll() || moved
	}
	return p.mpi != nil && p.mpi.poll() || moved
}

// eventOf is given the count of readied goroutines before the poll.
func (p *Poller) eventOf(moved bool, readied uint32) progress.Event {
	switch {
	case p.readied.Load() != readied:
		return progress.Readied
	case moved:
		return progress.Moved
	}
	return progress.Nothing
}

// With more than maxParked goroutines parked, none spins: the processor is better spent on whichever of them is ready first.
const maxParked = 8

// Spin polls until ready is set, and reports true, or until the caller had better park; see [progress.Waiter.Spin].
func (p *Poller) Spin(ctx context.Context, ready *atomic.Bool, lockstep bool) bool {
	if p == nil || p.waiter.Parked() > maxParked {
		return false
	}
	readied := p.readied.Load()
	return p.waiter.Spin(ctx, lockstep, func(patient bool) progress.Event {
		moved := false
		if patient && p.polling.TryLock() {
			moved = p.pollLocked()
			p.polling.Unlock()
		}
		if ready.Load() {
			return progress.Ended
		}
		return p.eventOf(moved, readied)
	})
}

// Park says that the caller is about to block until some frame is delivered. It
// may deliver frames itself. Pass its result to Unpark.
func (p *Poller) Park() (since time.Duration) {
	if p == nil {
		return 0
	}
	return p.waiter.Park()
}

// Unpark says that a caller of Park is running again.
func (p *Poller) Unpark(since time.Duration) {
	if p != nil {
		p.waiter.Unpark(since)
	}
}

// Readied says that a parked goroutine has been unblocked. Whoever is polling
// then makes way for it.
func (p *Poller) Readied() {
	if p != nil {
		p.readied.Add(1)
	}
}

// AddStreams says that n streams have begun, or that -n have ended. A stream is a
// run of frames that follow each other closely, so polling shouldn't pause.
func (p *Poller) AddStreams(n int32) {
	if p != nil {
		p.streams.Add(n)
	}
}

// Streams returns how many streams are under way.
func (p *Poller) Streams() int {
	if p == nil {
		return 0
	}
	return int(p.streams.Load())
}

// Leave says that the caller will poll no more for now. If MPI has yet to finish
// sending its frames, the background takes over.
func (p *Poller) Leave() {
	if p != nil && p.mpi != nil && p.mpi.busy() {
		p.waiter.Wake()
	}
}

// backlogged reports whether frames are waiting for room in a ring, or for MPI.
func (p *Poller) backlogged() bool {
	return p.mpi != nil && p.mpi.busy() ||
		slices.ContainsFunc(p.shared, func(l *sharedLink) bool { return l.backlogged.Load() })
}

// drainTime is how long Close may take once the channel has been aborted.
const drainTime = time.Second

// Close stops polling and releases the links. It first waits for EndReceiving, and until the
// other ranks have taken what this one sent, but only for drainTime if aborted reports true.
// Nothing may be waiting for a frame.
func (p *Poller) Close(aborted func() bool) error {
	if p == nil {
		return nil
	}
	p.closing.Store(true)
	for {
		p.waiter.Wake()
		select {
		case <-p.stopped:
			return p.release()
		case <-time.After(drainTime):
		}
		if p.abandoned.Store(aborted()); p.abandoned.Load() && p.mpi != nil {
			// Another rank may not have closed yet, and the background goes on receiving until it has.
			go func() {
				<-p.stopped
				_ = p.release() // there is nobody left to tell
			}()
			return nil
		}
	}
}

// drained reports, once Close has begun, whether nothing is left to poll for.
func (p *Poller) drained() bool {
	p.polling.Lock()
	defer p.polling.Unlock()
	if p.mpi != nil { // then a backlog may hold a Closing frame, for which another rank's background waits
		return p.mpi.drained() && (p.mpi.finalized || !p.backlogged())
	}
	return p.abandoned.Load() || !p.backlogged()
}

func (p *Poller) release() error {
	switch {
	case p.mpi == nil:
		return p.releaseShared()
	case p.mpi.drained():
		return errors.Join(p.mpi.comm.Free(), p.releaseShared())
	}
	return nil // polling has panicked, and MPI may still be reading from the region
}

func (p *Poller) releaseShared() (err error) {
	for _, l := range p.shared {
		err = errors.Join(err, l.close())
	}
	if p.region != nil {
		err = errors.Join(err, p.region.Close())
	}
	return err
}

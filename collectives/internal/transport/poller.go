package transport

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/collectives/internal/shm"
	"github.com/millrace-hpc/millrace/internal/panics"
	"github.com/millrace-hpc/millrace/internal/progress"
)

// A Poller looks for frames from other processes, and delivers them.
//
// A goroutine that waits for a frame goes through two stages. First it polls for
// itself, in [Poller.Spin], which is the quickest way to get a prompt reply. Then
// it blocks, between [Poller.Park] and [Poller.Unpark], and relies on the poller's
// background goroutine.
//
// The other methods tell the poller what it can't see in the frames, so that it
// can judge when polling is worth a core. A nil Poller has nothing to poll, and
// its methods do nothing.
type Poller struct {
	receiver Receiver
	waker    *shm.Waker
	region   *shm.Region // nil if there are no shared links
	shared   []*sharedLink
	mpi      *mpiTransport // nil if no rank is reached through MPI
	epoch    time.Time     // time.Since reads one clock, where time.Now reads two

	pacer   progress.Pacer // guarded by spinning
	polling sync.Mutex     // held by the one goroutine that is delivering frames

	spinning    atomic.Bool   // a waiter is in Spin
	spinPaid    atomic.Bool   // a Spin has succeeded since the background last slept
	waitWasLong atomic.Bool   // the last waiter that parked waited far longer than a spin
	parked      atomic.Int32  // waiters between Park and Unpark
	readied     atomic.Uint32 // how many parked waiters have ever been made ready to run
	streams     atomic.Int32  // streams under way, in either direction

	sleeping atomic.Bool // the background is asleep
	woken    atomic.Bool // the background has a new reason to stay awake
	stopping atomic.Bool
	stopped  chan struct{}
}

// How long a waiter spins.
const (
	// After busyTime, it yields its core between polls.
	busyTime = 3 * time.Microsecond
	// MPI often needs one poll to read a message and another to match it, so there
	// it yields only after several.
	mpiPollsAYield = 8
	// It gives up after spinTime, which is about what parking and waking cost.
	spinTime = 150 * time.Microsecond
	// While a large transfer is under way, it goes on until transferSpinTime.
	transferSpinTime = time.Millisecond
	// Where ranks outnumber cores, the rank that it waits for runs only when others
	// yield. So in lockstep it yields at least minYields times, within maxYieldTime.
	minYields    = 512
	maxYieldTime = 20 * time.Millisecond
	// With more than maxParked waiters parked, it doesn't spin at all: the
	// processor is better spent on whichever of them is ready first.
	maxParked = 8
)

// drainTime is how long Close may take once the channel has been aborted.
const drainTime = time.Second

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
	go func() {
		defer close(p.stopped)
		p.guard(p.background)
	}()
}

// guard runs f, and reports a panic in it to the receiver.
func (p *Poller) guard(f func()) {
	if err := panics.Catch(func() error { f(); return nil }); err != nil {
		p.receiver.Fail(err)
	}
}

// poll reports whether anything moved.
func (p *Poller) poll() bool {
	p.polling.Lock()
	defer p.polling.Unlock()
	return p.pollLocked()
}

func (p *Poller) pollLocked() (moved bool) {
	for _, l := range p.shared {
		moved = l.poll() || moved
	}
	return p.mpi != nil && p.mpi.poll() || moved
}

// Spin polls until ready is set, and reports true, or until the caller had better
// park. lockstep says that the awaited rank is probably doing the same work at the
// same time, as in a collective, so that the wait should be short.
func (p *Poller) Spin(ctx context.Context, ready *atomic.Bool, lockstep bool) bool {
	if p == nil || p.parked.Load() > maxParked || p.spinning.Swap(true) {
		return false
	}
	defer p.spinning.Store(false)
	readied, start := p.readied.Load(), time.Since(p.epoch)
	for polls, yields := 1, 0; ; polls++ {
		if p.mpi != nil {
			p.pacer.Step(0)
		}
		moved := false
		if p.polling.TryLock() {
			moved = p.pollLocked()
			p.polling.Unlock()
		}
		if ready.Load() {
			p.spinPaid.Store(true)
			return true
		}
		if p.readied.Load() != readied {
			return false // the goroutine that is now ready may need this processor
		}
		spent := time.Since(p.epoch) - start
		if moved && p.mpi != nil && p.streams.Load() > 0 && ctx.Err() == nil {
			start += spent // a stream is flowing, and handing it to the background would stall it
			continue
		}
		if spent < busyTime || p.mpi != nil && polls%mpiPollsAYield != 0 {
			continue
		}
		if !p.worthSpinning(spent, yields, lockstep) || ctx.Err() != nil {
			return false
		}
		yieldCore()
		yields++
	}
}

func (p *Poller) worthSpinning(spent time.Duration, yields int, lockstep bool) bool {
	switch {
	case spent < transferSpinTime && p.transferring():
		return true
	case lockstep:
		return spent < spinTime || yields < minYields && spent < maxYieldTime
	}
	return spent < spinTime && !p.waitWasLong.Load()
}

// yieldCore lets another thread have this core, since it may be the awaited rank's.
func yieldCore() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// Park says that the caller is about to block until some frame is delivered. It
// may deliver frames itself. Pass its result to Unpark.
func (p *Poller) Park() (since time.Time) {
	if p == nil {
		return since
	}
	p.parked.Add(1)
	p.spinPaid.Store(false)
	if p.mpi != nil || p.transferring() {
		p.wake()
	}
	p.arm()
	return time.Now()
}

// Unpark says that a caller of Park is running again.
func (p *Poller) Unpark(since time.Time) {
	if p != nil {
		p.parked.Add(-1)
		p.waitWasLong.Store(time.Since(since) > transferSpinTime)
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
		p.wake()
	}
}

// backlogged reports whether frames are waiting for room in a ring, or for MPI.
func (p *Poller) backlogged() bool {
	return p.mpi != nil && p.mpi.busy() ||
		slices.ContainsFunc(p.shared, func(l *sharedLink) bool { return l.backlogged.Load() })
}

func (p *Poller) transferring() bool {
	return p.streams.Load() > 0 || p.backlogged() || p.mpi != nil && p.mpi.streaming.Load() > 0
}

// Close stops polling and releases the links. It first waits until the other ranks
// have taken what this one sent, but only for drainTime if aborted reports true.
// Nothing may be waiting for a frame.
func (p *Poller) Close(aborted func() bool) error {
	if p == nil {
		return nil
	}
	p.stopping.Store(true)
	p.waker.Wake()
	<-p.stopped
	if p.mpi != nil {
		p.mpi.endSending()
	}
	p.guard(func() { p.drain(aborted) })
	return p.release()
}

func (p *Poller) drain(aborted func() bool) {
	start := time.Now()
	for p.backlogged() || p.mpi != nil && !p.mpi.drained() {
		if time.Since(start) > drainTime && aborted() {
			return
		}
		if !p.poll() {
			time.Sleep(minSleep)
		}
	}
}

func (p *Poller) release() error {
	if p.mpi == nil {
		return errors.Join(p.releaseShared(), p.waker.Close())
	}
	// MPI may be reading from the region, which so has to outlast it.
	return errors.Join(p.mpi.close(p.releaseShared), p.waker.Close())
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

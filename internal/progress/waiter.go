package progress

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A Source is something that advances only while it is polled: MPI's requests, a data channel, or a window.
type Source interface {
	// Poll looks once for what has arrived. It must not block. Only the background calls it.
	Poll() Event
	// Outlook says how the background should poll while nothing arrives.
	Outlook() *Outlook
}

// A SharedSource is a Source that a spinning goroutine polls for everyone, so that the background can leave it alone meanwhile.
type SharedSource interface {
	Source
	// Arm asks the senders of later arrivals to wake the background, if they can, and then polls for earlier ones.
	Arm() Event
}

// An Event is what came of a poll.
type Event uint8

// The events. Each outranks those before it.
const (
	Nothing Event = iota
	Moved         // some data has arrived or left
	Readied       // a parked goroutine can run again
	Ended         // there is no more to poll for
)

// A Waiter is how goroutines wait for one Source. A goroutine first polls for itself, in [Waiter.Spin], which is
// the quickest way to get a prompt reply. Then it blocks, between [Waiter.Park] and [Waiter.Unpark], and
// relies on the background goroutine, which serves all Waiters.
type Waiter struct {
	source Source
	shared SharedSource // the source, if it is one

	spinning atomic.Bool // held by the one goroutine that may spin
	pacer    pacer       // guarded by spinning

	spinPaid    atomic.Bool  // a spin has succeeded since the background last slept
	waitWasLong atomic.Bool  // the last goroutine that parked waited far longer than a spin
	parked      atomic.Int32 // goroutines between Park and Unpark

	woken  atomic.Bool // the background has a new reason to poll
	listed atomic.Bool // the background has it; changed under background.mu

	// These belong to the background.
	active    time.Duration // when it last saw anything happen
	leftAlone time.Duration // its last sleep, if goroutines were spinning before that
}

// NewWaiter returns a Waiter that the background does not poll until it is woken.
func NewWaiter(source Source) *Waiter {
	shared, _ := source.(SharedSource)
	return &Waiter{source: source, shared: shared}
}

// How long a goroutine spins.
const (
	// After busyTime it yields its core, since that may be the awaited rank's. MPI often needs one poll to read a message
	// and another to match it, so it yields only after several.
	busyTime, pollsAYield = 3 * time.Microsecond, 8
	// Where its sender can wake it, it gives up after shortSpin, which is about what parking and waking cost. Anything else
	// the background would have to poll instead. After longSpin, being woken by that adds only a few percent.
	shortSpin, longSpin = 150 * time.Microsecond, time.Millisecond
	// Where ranks outnumber cores, the awaited rank runs only when others yield.
	// So in lockstep it yields at least minYields times, within maxYieldTime.
	minYields, maxYieldTime = 512, 20 * time.Millisecond
)

var epoch = time.Now()

// clock reads one of the system's clocks, where time.Now reads two.
func clock() time.Duration { return time.Since(epoch) }

// Spin repeats try until that has Ended, and reports true, or until the caller had better park.
// If ctx has ended, or another goroutine is spinning, it tries once, and is not patient.
//
// lockstep says that the awaited rank is probably doing the same work at the same time, as in a collective.
func (w *Waiter) Spin(ctx context.Context, lockstep bool, try func(patient bool) Event) bool {
	if ctx.Err() != nil || !w.takeTurn() {
		return try(false) == Ended
	}
	defer w.endTurn()
	var start time.Duration
	for polls := 1; ; polls++ {
		w.pacer.step(0)
		event := try(true)
		if event == Ended && !w.spinPaid.Load() {
			w.spinPaid.Store(true)
		}
		if event >= Readied { // a goroutine that is now ready may need this processor
			return event == Ended
		}
		// A large transfer that is flowing would stall if it were handed to the background.
		now := clock()
		if polls == 1 || event == Moved && w.source.Outlook() == Transferring {
			start = now
		}
		if now-start < busyTime {
			continue
		}
		if ctx.Err() != nil || !w.worthSpinning(now-start, polls/pollsAYield, lockstep) {
			return false
		}
		if polls%pollsAYield == 0 {
			yieldCore()
		}
	}
}

func (w *Waiter) takeTurn() bool { return w.spinning.CompareAndSwap(false, true) }
func (w *Waiter) endTurn()       { w.spinning.Store(false) }

func (w *Waiter) worthSpinning(spent time.Duration, yields int, lockstep bool) bool {
	switch {
	case spent < longSpin && w.source.Outlook() != Quiet:
		return true
	case lockstep:
		return spent < shortSpin || yields < minYields && spent < maxYieldTime
	}
	return spent < shortSpin && !w.waitWasLong.Load()
}

// yieldCore lets another thread have this core. If Go has only the one processor, other goroutines get that too.
// With a second, Gosched would only wake a thread for nothing.
func yieldCore() {
	if runtime.GOMAXPROCS(0) == 1 {
		runtime.Gosched()
	}
	_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
}

// Parked returns how many goroutines are between Park and Unpark.
func (w *Waiter) Parked() int { return int(w.parked.Load()) }

// Park says that the caller is about to block until a poll of the source readies it. Park may
// poll, too. Pass its result to Unpark.
func (w *Waiter) Park() (since time.Duration) {
	w.parked.Add(1)
	background.parked.Add(1)
	w.spinPaid.Store(false)
	if w.source.Outlook() != Quiet || exposedWindows.Load() > 0 {
		w.Wake()
	}
	if w.shared != nil {
		w.shared.Arm()
	}
	return clock()
}

// Unpark says that a caller of Park is running again.
func (w *Waiter) Unpark(since time.Duration) {
	w.parked.Add(-1)
	background.parked.Add(-1)
	w.waitWasLong.Store(clock()-since > longSpin)
}

// Wake has the background poll the source now, and from then on until a poll has Ended.
func (w *Waiter) Wake() {
	w.woken.Store(true)
	if !w.listed.Load() {
		background.list(w)
	}
	background.wake()
}

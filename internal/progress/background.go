package progress

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/progress/waker"
)

// An Outlook says how the background polls a source on which nothing has happened for some time. It stays awake
// for a while. Then it sleeps between polls, for that time divided by share, so that a long wait ends only a little late.
type Outlook struct{ awake, shortest, longest, share time.Duration }

// The outlooks.
var (
	// Quiet is for a source whose senders wake the background, if anyone waits for them.
	Quiet = &Outlook{shortest: 100 * time.Millisecond, longest: 100 * time.Millisecond, share: 1}
	// Listening is for one that must be polled, as MPI must, though nobody is parked on it.
	Listening = &Outlook{shortest: briefSleep, longest: 25 * time.Millisecond, share: 8}
	// Awaited is the same with a goroutine parked.
	Awaited = &Outlook{awake: 2500 * time.Microsecond, longest: 25 * time.Millisecond, share: 16}
	// Transferring is for a large transfer, which may move only while both ranks poll. The rank that begins
	// last stays awake through two of the other's sleeps, so that the two meet.
	Transferring = &Outlook{awake: 25 * time.Millisecond, longest: 12 * time.Millisecond, share: 16}
)

// briefSleep is the shortest that is worth repeating for long. A wake-up can cost a few tenths of a millisecond.
const briefSleep = 2 * time.Millisecond

// background is the one goroutine that polls for all that have parked, and for arrivals that
// nobody waits for. It runs only while it has a Waiter.
var background pollLoop

type pollLoop struct {
	waker           *waker.Waker
	woken, sleeping atomic.Bool
	parked          atomic.Int32 // on any Waiter

	mu      sync.Mutex // guards joined and running
	joined  []*Waiter
	running bool

	// These belong to the running goroutine.
	waiters []*Waiter
	pacer   pacer
	load    loadMeter
}

// Open prepares the background, once, before any wait.
func Open() (err error) {
	background.waker, err = waker.New()
	return err
}

// Waker returns what the background sleeps on, for other processes to wake.
func Waker() *waker.Waker { return background.waker }

func (b *pollLoop) list(w *Waiter) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !w.listed.Swap(true) {
		b.joined = append(b.joined, w)
	}
	if !b.running {
		b.running = true
		go b.run()
	}
}

// unlist drops a Waiter whose source has ended, and reports true, unless it has been woken since.
func (b *pollLoop) unlist(w *Waiter) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	w.listed.Store(false) // first, so that Wake either is seen below, or sees this
	w.listed.Store(w.woken.Load())
	return !w.listed.Load()
}

// admit takes in the Waiters that have joined, and reports whether there are any at all.
func (b *pollLoop) admit() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiters, b.joined = append(b.waiters, b.joined...), nil
	b.running = len(b.waiters) > 0
	return b.running
}

// wake ends the background's sleep, or prevents the next.
func (b *pollLoop) wake() {
	b.woken.Store(true)
	if b.sleeping.Swap(false) {
		b.waker.Wake()
	}
}

func (b *pollLoop) run() {
	for b.woken.Store(false); b.admit(); b.woken.Store(false) {
		event, awake := b.round()
		switch {
		case event >= Readied:
			runtime.Gosched() // the goroutines just readied run soonest on this thread
		case event == Moved:
			b.pacer.yield()
		case awake:
			b.pacer.yield()
			yieldCore()
		default:
			b.sleep()
		}
	}
}

// round polls every source. It returns the greatest event, and whether any source wants the background awake even so.
func (b *pollLoop) round() (greatest Event, awake bool) {
	b.waiters = slices.DeleteFunc(b.waiters, func(w *Waiter) bool {
		if w.shared != nil && w.spinning.Load() {
			return false
		}
		woken := w.woken.Load() && w.woken.Swap(false)
		event, now := w.source.Poll(), clock()
		if woken || event != Nothing {
			w.active = now
		}
		greatest, awake = max(greatest, event), awake || now-w.active < w.source.Outlook().awake
		return event == Ended && b.unlist(w)
	})
	return greatest, awake
}

// sleep sleeps for as long as every source allows, unless something happens first.
func (b *pollLoop) sleep() {
	b.sleeping.Store(true)
	defer b.sleeping.Store(false)
	limit, busyCores := Quiet.longest, b.load.cores()
	for _, w := range b.waiters {
		limit = min(limit, w.prepareSleep(busyCores))
	}
	if !b.woken.Load() {
		b.waker.Sleep(limit)
	}
}

// prepareSleep returns how long the background may leave the source alone, given how many cores the process keeps busy.
func (w *Waiter) prepareSleep(busyCores float64) time.Duration {
	o := w.source.Outlook()
	if w.shared != nil && (w.spinPaid.Swap(false) || w.spinning.Load()) {
		// Goroutines are polling anyway. Arming would only cost the senders a system call,
		// and each time that the background wakes it takes a core from them.
		if w.Parked() > 0 {
			return briefSleep
		}
		w.leftAlone = min(2*w.leftAlone+briefSleep, max(Transferring.longest, o.shortest))
		return w.leftAlone
	}
	w.leftAlone = 0
	if w.shared != nil && w.Parked() > 0 && w.shared.Arm() != Nothing {
		w.Wake()
	}
	limit := min(max((clock()-w.active)/o.share, o.shortest), o.longest)
	// A process that is computing sleeps briefly, which adds little to its load. It needs to if the source
	// must be polled, or if all its processors are busy, since Go then takes up to 10 ms to notice a wake-up.
	if o != Quiet && busyCores > 0.25 || busyCores > float64(runtime.GOMAXPROCS(0))-0.5 {
		return min(limit, briefSleep)
	}
	return limit
}

// A loadMeter measures how many cores this process keeps busy.
type loadMeter struct{ at, cpu time.Duration }

// cores returns the mean since it was last called.
func (m *loadMeter) cores() float64 {
	var cpu unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &cpu) // every Linux has this clock
	last := *m
	*m = loadMeter{clock(), time.Duration(cpu.Nano())}
	return float64(m.cpu-last.cpu) / float64(m.at-last.at)
}

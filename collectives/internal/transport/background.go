package transport

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// The background goroutine polls for waiters that have parked, and for frames that
// nobody is waiting for. It sleeps whenever it can. A process of this host wakes it
// when it writes a frame. MPI can't, so with links over MPI it wakes by the clock,
// less often the longer nothing has come.

// How long the background keeps polling after anything last moved.
const (
	// replyTime applies while a parked waiter may be about to hear from MPI. It is
	// longer than the other rank's shortest sleep, or else two ranks could each
	// fall asleep just before the other's reply, for ever.
	replyTime = 2500 * time.Microsecond
	// transferTime applies during a large transfer. It is longer than the other
	// rank may have to wait for Go's scheduler, if all its processors are busy.
	transferTime = 25 * time.Millisecond
	// For the first holdTime of that, during a stream, it doesn't even let other
	// goroutines run. One that is computing would keep the processor for 10 ms,
	// and the stream would advance by one chunk in that time.
	holdTime = 12 * time.Millisecond
)

// How long it sleeps.
const (
	minSleep     = time.Millisecond // Go's timers are no finer
	maxBusySleep = 2 * time.Millisecond
	maxMPISleep  = 25 * time.Millisecond
	maxSleep     = 100 * time.Millisecond
)

func (p *Poller) background() {
	var load loadMeter
	for active := time.Now(); !p.stopping.Load(); {
		readied := p.readied.Load()
		moved := !p.spinning.Load() && p.poll() // it would only get in a spinning waiter's way
		if p.woken.Swap(false) || moved {
			active = time.Now()
		}
		idle := time.Since(active)
		if !moved && !p.expectsFrames(idle) || p.spinning.Load() {
			if p.sleep(p.sleepLimit(idle, load.cores())) {
				active = time.Now()
			}
			continue
		}
		flowing := moved || p.streams.Load() > 0 && idle < holdTime
		if !flowing || p.readied.Load() != readied {
			runtime.Gosched()
		}
		if !moved {
			yieldCore()
		}
	}
}

// expectsFrames reports whether to stay awake, though nothing has moved for a while.
func (p *Poller) expectsFrames(idle time.Duration) bool {
	return p.transferring() && idle < transferTime || p.mpi != nil && p.parked.Load() > 0 && idle < replyTime
}

// sleepLimit returns how long to sleep, given how many cores the process keeps busy.
//
// A process that is computing sleeps briefly, which adds little to its load. It
// needs to if frames may come over MPI, or if all its processors are busy, since Go
// then takes up to 10 ms to notice a wake-up from another process.
func (p *Poller) sleepLimit(idle time.Duration, busyCores float64) time.Duration {
	limit := maxSleep
	switch {
	case p.mpi != nil && busyCores > 0.25, busyCores > float64(runtime.GOMAXPROCS(0))-0.5:
		limit = maxBusySleep
	case p.mpi != nil:
		limit = maxMPISleep
	}
	if p.mpi != nil || p.backlogged() {
		// Nobody will wake it. Sleeping adds at most an eighth to the wait so far.
		limit = min(max(idle/8, minSleep), limit)
	}
	return limit
}

// sleep reports whether something happened before the time was up.
func (p *Poller) sleep(limit time.Duration) bool {
	p.sleeping.Store(true)
	defer p.sleeping.Store(false)
	if p.woken.Load() {
		return true
	}
	if p.parked.Load() > 0 {
		if p.spinPaid.Swap(false) || p.spinning.Load() {
			// Other waiters are polling anyway, so asking to be woken would
			// only cost the senders a system call.
			limit = minSleep
		} else if p.arm() {
			return true
		}
	}
	return p.waker.Sleep(limit)
}

// wake ends the background's sleep, or prevents the next.
func (p *Poller) wake() {
	p.woken.Store(true)
	if p.sleeping.Swap(false) {
		p.waker.Wake()
	}
}

// arm makes sure that no frame in shared memory goes unnoticed. It asks the senders
// of later frames to wake the background, and then polls for earlier ones. It
// reports whether anything moved.
func (p *Poller) arm() bool {
	if p.region == nil {
		return false
	}
	p.region.Arm()
	return p.poll()
}

// A loadMeter measures how many cores this process keeps busy.
type loadMeter struct {
	at  time.Time
	cpu int64 // nanoseconds
}

// cores returns the mean since it was last called.
func (m *loadMeter) cores() float64 {
	var cpu unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &cpu) // every Linux has this clock
	last := *m
	*m = loadMeter{time.Now(), cpu.Nano()}
	return float64(m.cpu-last.cpu) / float64(m.at.Sub(last.at))
}

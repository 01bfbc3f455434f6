package collectives

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/shm"
)

// A network is a channel's links to other processes, which must be polled.
//
// A call that has to wait first polls for itself, which saves a hand-off between
// goroutines. Then it parks, and leaves polling to a background goroutine. That
// one naps: a neighbour's frame rings its bell, and it looks for MPI's messages
// less often the longer none has come.
type network struct {
	ch         *channel
	bell       *shm.Bell
	segment    *shm.Segment // nil without neighbours
	neighbours []*neighbour
	wire       *wire // nil without remote ranks

	polling  sync.Mutex   // held by the one goroutine that is delivering frames
	spinning atomic.Bool  // a call is polling for itself
	hot      atomic.Bool  // a call got what it wanted that way, since the last nap
	slow     atomic.Bool  // the last call to park waited far longer than a spin
	parked   atomic.Int32 // calls that rely on the background
	napping  atomic.Bool
	roused   atomic.Bool // the background has new reason to stay awake
	stopping atomic.Bool
	stopped  chan struct{}
}

const (
	// A spinning call yields its core after busyTime. It parks after spinTime,
	// about what a wake-up costs, or after flowTime amid a transfer. A collective
	// first yields minYields times, within turnTime, for ranks that take turns on
	// too few cores.
	busyTime  = 3 * time.Microsecond
	spinTime  = 150 * time.Microsecond
	flowTime  = time.Millisecond
	minYields = 512
	turnTime  = 20 * time.Millisecond
	maxParked = 8 // with more, calls have better things to do than spin

	// Since the last frame, the background stays awake for replyTime if a call
	// may be about to hear from MPI. That outlasts a peer's shortest nap, or the
	// two could nap in turn for ever. Amid a transfer it stays for transferTime,
	// which outlasts a busy peer's wait for Go's scheduler; amid a stream, it
	// keeps its processor from other goroutines for holdTime of that.
	replyTime    = 2500 * time.Microsecond
	transferTime = 25 * time.Millisecond
	holdTime     = 12 * time.Millisecond

	minNap      = time.Millisecond // Go's timers are no finer
	maxBusyNap  = 2 * time.Millisecond
	maxWiredNap = 25 * time.Millisecond
	maxNap      = 100 * time.Millisecond

	drainTime = time.Second // how long closing may take after an abort
)

// pollLocked reports whether anything moved.
func (n *network) pollLocked() (moved bool) {
	for _, l := range n.neighbours {
		moved = l.poll() || moved
	}
	return n.wire != nil && n.wire.poll() || moved
}

func (n *network) poll() bool {
	n.polling.Lock()
	defer n.polling.Unlock()
	return n.pollLocked()
}

// yieldCore lets another thread have this core, since it may be the awaited rank's.
func yieldCore() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// spin polls until c is signalled, or reports false if c had better park.
func (n *network) spin(c *call) bool {
	if n.parked.Load() > maxParked || n.spinning.Swap(true) {
		return false
	}
	defer n.spinning.Store(false)
	wakeups, start := n.ch.wakeups.Load(), time.Since(n.ch.epoch)
	for yields := 0; ; {
		if n.polling.TryLock() {
			n.pollLocked()
			n.polling.Unlock()
		}
		if c.signalled.Load() {
			n.hot.Store(true)
			return true
		}
		if n.ch.wakeups.Load() != wakeups {
			return false // the goroutine that was woken may need this processor
		}
		spent := time.Since(n.ch.epoch) - start
		if spent < busyTime {
			continue
		}
		if !n.worthSpinning(c, spent, yields) || c.ctx.Err() != nil {
			return false
		}
		yieldCore()
		yields++
	}
}

func (n *network) worthSpinning(c *call, spent time.Duration, yields int) bool {
	switch {
	case spent < flowTime && n.transferring():
		return true
	case c.call.collective():
		return spent < spinTime || yields < minYields && spent < turnTime
	}
	return spent < spinTime && !n.slow.Load()
}

// park makes the background responsible for a call, until unpark is given its result.
func (n *network) park() time.Time {
	n.parked.Add(1)
	n.hot.Store(false)
	if n.wire != nil || n.transferring() {
		n.rouse()
	}
	n.arm()
	return time.Now()
}

func (n *network) unpark(since time.Time) {
	n.parked.Add(-1)
	n.slow.Store(time.Since(since) > flowTime)
}

// arm makes sure that no neighbour's frame goes unnoticed: later ones ring the
// bell, and it polls for earlier ones. It reports whether anything moved.
func (n *network) arm() bool {
	if n.segment == nil {
		return false
	}
	n.segment.Arm()
	return n.poll()
}

// handOver leaves to the background what MPI has not finished of a call's sends.
func (n *network) handOver() {
	if n.wire != nil && n.wire.busy.Load() {
		n.rouse()
	}
}

// rouse ends the background's nap.
func (n *network) rouse() {
	n.roused.Store(true)
	if n.napping.Swap(false) {
		n.bell.Ring()
	}
}

// behind reports whether frames wait for room in a ring, or for MPI.
func (n *network) behind() bool {
	return n.wire != nil && n.wire.busy.Load() ||
		slices.ContainsFunc(n.neighbours, func(l *neighbour) bool { return l.behind.Load() })
}

func (n *network) transferring() bool { return n.ch.streams.Load() > 0 || n.behind() }

func (n *network) background() {
	defer close(n.stopped)
	var load loadMeter
	for active := time.Now(); !n.stopping.Load(); {
		wakeups := n.ch.wakeups.Load()
		moved := n.poll()
		if n.roused.Swap(false) || moved {
			active = time.Now()
		}
		idle := time.Since(active)
		transferring := n.transferring()
		expecting := transferring && idle < transferTime || n.wire != nil && n.parked.Load() > 0 && idle < replyTime
		if (!moved && !expecting) || n.spinning.Load() {
			limit := n.longestNap(load.cores())
			if n.wire != nil || n.behind() {
				limit = min(max(idle/8, minNap), limit) // the delay stays in proportion to the wait
			}
			if n.nap(limit) {
				active = time.Now()
			}
			continue
		}
		// Computing goroutines come first, except while data flows: they would
		// keep the processor for 10 ms between one chunk and the next.
		flowing := moved || n.ch.streams.Load() > 0 && idle < holdTime
		if !flowing || n.ch.wakeups.Load() != wakeups {
			runtime.Gosched()
		}
		if !moved {
			yieldCore()
		}
	}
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

// longestNap is short where waking is both needed and cheap, as it is in a process
// that is computing anyway. MPI rings no bell, and Go takes up to 10 ms to hear
// one unless it has a processor to spare.
func (n *network) longestNap(busyCores float64) time.Duration {
	switch {
	case n.wire != nil && busyCores > 0.25, busyCores > float64(runtime.GOMAXPROCS(0))-0.5:
		return maxBusyNap
	case n.wire != nil:
		return maxWiredNap
	}
	return maxNap
}

// nap reports whether something happened before the time was up.
func (n *network) nap(limit time.Duration) bool {
	n.napping.Store(true)
	defer n.napping.Store(false)
	if n.roused.Load() {
		return true
	}
	if n.parked.Load() > 0 {
		// While calls poll for themselves, a bell would only slow their peers.
		if n.hot.Swap(false) || n.spinning.Load() {
			limit = minNap
		} else if n.arm() {
			return true
		}
	}
	return n.bell.Wait(limit)
}

// close follows every rank's leaving, or an abort. No call is in progress.
func (n *network) close() error {
	n.stopping.Store(true)
	n.bell.Ring()
	<-n.stopped
	if n.wire != nil {
		n.wire.seal()
	}
	n.drain()
	return n.release()
}

// drain polls until the peers have all that this rank sent, and MPI holds nothing.
func (n *network) drain() {
	start := time.Now()
	for n.behind() || n.wire != nil && !n.wire.drained() {
		if time.Since(start) > drainTime && n.ch.abortError() != nil {
			return
		}
		if !n.poll() {
			time.Sleep(minNap)
		}
	}
}

func (n *network) release() error {
	err := n.releaseHost()
	if n.wire != nil {
		err = errors.Join(err, n.wire.close())
	}
	return errors.Join(err, n.bell.Close())
}

func (n *network) releaseHost() (err error) {
	for _, l := range n.neighbours {
		err = errors.Join(err, l.close())
	}
	if n.segment != nil {
		err = errors.Join(err, n.segment.Close())
	}
	return err
}

package progress

import (
	"runtime"
	"slices"
	"sync"
	"time"
)

// poller tests the requests and probes of all parked goroutines, on one
// goroutine that runs only while there are any.
var poller pollLoop

type pollLoop struct {
	queue Queue
	alarm alarm

	mu       sync.Mutex // guards newTasks, woken and running
	newTasks []func() (ended bool)
	woken    bool
	running  bool

	// These belong to the running goroutine.
	tasks []func() (ended bool)
	pacer Pacer
}

const (
	// Once nothing has happened for sleepAfter, the poller sleeps between polls, for
	// 1/sleepShare of the time that it has been quiet. So a long wait ends about 3% late at most.
	sleepAfter, sleepShare, longestSleep = 2 * time.Millisecond, 32, 8 * time.Millisecond

	// MPI may move a message of more than largeBytes only while both ranks poll. So while one
	// is pending, the poller polls for shortPoll after each sleep. If that shows data moving,
	// and confirmingPoll does too, it stays awake. It also waits for largeSleepAfter before it first
	// sleeps. The rank that posts last is then awake through several of the other's sleeps, and the two meet.
	largeBytes      = 256 << 10
	shortPoll       = 40 * time.Microsecond
	confirmingPoll  = 200 * time.Microsecond
	largeSleepAfter = 3 * longestSleep
)

// Repeat has the poller call task in each of its rounds, until that reports
// that it has ended. A task must not block.
func Repeat(task func() (ended bool)) { poller.wake(task) }

// wake tells the poller that it has new work: a task, or something in its queue's inbox.
func (p *pollLoop) wake(task func() bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if task != nil {
		p.newTasks = append(p.newTasks, task)
	}
	if p.woken = true; !p.running {
		p.running = true
		go p.run()
	}
	p.alarm.ring()
}

// takeWork reports whether there is any work, and whether some of it is new.
func (p *pollLoop) takeWork() (running, woken bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tasks = append(p.tasks, p.newTasks...)
	woken, p.woken, p.newTasks = p.woken, false, nil
	p.running = woken || p.queue.Len()+len(p.tasks) > 0
	return p.running, woken
}

func (p *pollLoop) run() {
	for lastEvent := time.Now(); ; {
		p.alarm.reset()
		running, woken := p.takeWork()
		if !running {
			return
		}
		quiet := time.Since(lastEvent)
		happened, sleep := p.round(quiet, woken)
		switch {
		case happened || woken:
			lastEvent = time.Now()
			runtime.Gosched() // the goroutines just woken run soonest on this thread
		case sleep > 0:
			p.alarm.sleep(sleep)
		case runtime.GOMAXPROCS(0) == 1:
			runtime.Gosched()
		default:
			p.pacer.yield()
		}
	}
}

// round tests every request and calls every task. It reports whether anything
// happened, and how long to sleep if not.
func (p *pollLoop) round(quiet time.Duration, woken bool) (happened bool, sleep time.Duration) {
	q := &p.queue
	q.polling.Lock()
	q.admitLocked()
	patience := pollTime
	switch large := q.large > 0; {
	case woken:
	case large && quiet > largeSleepAfter:
		patience, sleep = shortPoll, min(quiet/sleepShare, longestSleep)
	case !large && quiet > sleepAfter:
		patience, sleep = 0, min(quiet/sleepShare, longestSleep)
	}
	if q.tester.Timed = q.large > 0 && quiet > sleepAfter; len(p.tasks) > 0 && !q.tester.Timed {
		patience = 0
	}
	if happened = q.testLocked(patience) > 0; !happened && q.tester.Busy > patience/2 {
		// A slow test means that MPI moved data, or only that the thread was interrupted.
		// If it was data, the next tests are slow too.
		happened = q.testLocked(confirmingPoll) > 0 || q.tester.Busy > shortPoll/2
	}
	q.polling.Unlock()

	before := len(p.tasks)
	p.tasks = slices.DeleteFunc(p.tasks, func(task func() bool) bool { return task() })
	return happened || len(p.tasks) < before, sleep
}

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

	mu       sync.Mutex // guards the next three
	newTasks []func() (ended bool)
	woken    bool
	running  bool

	// These belong to the running goroutine.
	tasks []func() (ended bool)
	pacer Pacer
}

const (
	// Once nothing has happened for sleepAfter, the poller sleeps for a small
	// share of that time between polls, which adds the same share to a long wait.
	sleepAfter, sleepShare, longestSleep = 2 * time.Millisecond, 32, 8 * time.Millisecond

	// A message of more than largeBytes may move only while both sides poll. So
	// while one is pending, the poller polls for a glance after each sleep, and stays
	// awake if data moves. The side that posts last stays awake through several
	// of the longest sleeps, so that the two meet.
	largeBytes      = 256 << 10
	glance          = 40 * time.Microsecond
	secondGlance    = 200 * time.Microsecond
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
	for lastNews := time.Now(); ; {
		p.alarm.reset()
		running, woken := p.takeWork()
		if !running {
			return
		}
		quiet := time.Since(lastNews)
		news, sleep := p.round(quiet, woken)
		switch {
		case news || woken:
			lastNews = time.Now()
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
func (p *pollLoop) round(quiet time.Duration, woken bool) (news bool, sleep time.Duration) {
	q := &p.queue
	q.polling.Lock()
	q.admitLocked()
	patience := slice
	switch large := q.large > 0; {
	case woken:
	case large && quiet > largeSleepAfter:
		patience, sleep = glance, min(quiet/sleepShare, longestSleep)
	case !large && quiet > sleepAfter:
		patience, sleep = 0, min(quiet/sleepShare, longestSleep)
	}
	if q.tester.Timed = q.large > 0 && quiet > sleepAfter; len(p.tasks) > 0 && !q.tester.Timed {
		patience = 0
	}
	if news = q.testLocked(patience) > 0; !news && q.tester.Busy > patience/2 {
		// An interrupt also makes a test slow, but moving data makes the next ones slow too.
		news = q.testLocked(secondGlance) > 0 || q.tester.Busy > glance/2
	}
	q.polling.Unlock()

	before := len(p.tasks)
	p.tasks = slices.DeleteFunc(p.tasks, func(task func() bool) bool { return task() })
	return news || len(p.tasks) < before, sleep
}

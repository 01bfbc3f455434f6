package progress

import (
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// poller tests the requests and probes of all parked goroutines, on one
// goroutine that runs only while there are any.
var poller pollLoop

type pollLoop struct {
	queue Queue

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
	sleepAfter, sleepShare, longestSleep = 2 * time.Millisecond, 32, time.Millisecond
	// A larger message may move only while both sides poll, so it keeps the poller awake.
	largeBytes = 256 << 10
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
		running, woken := p.takeWork()
		if !running {
			return
		}
		quiet := time.Since(lastNews)
		news, sleepy := p.round(quiet > sleepAfter && !woken)
		switch {
		case news || woken:
			lastNews = time.Now()
			runtime.Gosched() // the goroutines just woken run soonest on this thread
		case sleepy:
			// time.Sleep would round this up to a millisecond. An interrupted sleep is just short.
			length := unix.NsecToTimespec(int64(min(quiet/sleepShare, longestSleep)))
			_ = unix.Nanosleep(&length, nil)
		case runtime.GOMAXPROCS(0) == 1:
			runtime.Gosched()
		default:
			p.pacer.yield()
		}
	}
}

// round tests every request and calls every task. It reports whether any ended,
// and whether an idle poller may sleep before the next round.
func (p *pollLoop) round(idle bool) (news, sleepy bool) {
	q := &p.queue
	q.polling.Lock()
	q.admitLocked()
	sleepy = idle && q.large == 0
	patience := slice
	if sleepy || len(p.tasks) > 0 {
		patience = 0
	}
	news = q.testLocked(patience) > 0
	q.polling.Unlock()

	before := len(p.tasks)
	p.tasks = slices.DeleteFunc(p.tasks, func(task func() bool) bool { return task() })
	return news || len(p.tasks) < before, sleepy
}

package mpi

import (
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// poller tests the requests and probes of all parked goroutines on one
// goroutine, which runs only while there are any.
var poller pollLoop

type pollLoop struct {
	mu      sync.Mutex // guards inbox and running
	inbox   []func()
	running bool

	// The rest belongs to the running goroutine.
	requests []*Request
	handles  []libmpi.Handle // of requests
	bulky    int             // requests of more than bulkyBytes
	probes   []func() (ended bool)
	tester   libmpi.Tester
	pacer
}

const (
	// Once nothing has happened for napAfter, the poller naps for a small share
	// of that time between polls, which adds the same share to a long wait.
	napAfter, napShare, longestNap = 2 * time.Millisecond, 32, time.Millisecond
	// A larger message may move only while both sides poll, so it forbids naps.
	bulkyBytes = 256 << 10
)

// do has the polling goroutine call f.
func (p *pollLoop) do(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inbox = append(p.inbox, f)
	if !p.running {
		p.running = true
		go p.run()
	}
}

func (p *pollLoop) watch(r *Request) {
	p.do(func() {
		p.requests, p.handles = append(p.requests, r), append(p.handles, r.handle)
		if r.size > bulkyBytes {
			p.bulky++
		}
	})
}

// repeat calls probe in each round until it has ended.
func (p *pollLoop) repeat(probe func() (ended bool)) {
	p.do(func() { p.probes = append(p.probes, probe) })
}

func (p *pollLoop) run() {
	for lastNews := time.Now(); ; {
		p.mu.Lock()
		inbox := p.inbox
		p.inbox = nil
		p.running = len(inbox)+len(p.requests)+len(p.probes) > 0
		running := p.running
		p.mu.Unlock()
		if !running {
			return
		}
		for _, f := range inbox {
			f()
		}

		quiet := time.Since(lastNews)
		napping := quiet > napAfter && p.bulky == 0 && len(inbox) == 0
		patience := slice
		if napping || len(p.probes) > 0 {
			patience = 0
		}
		switch {
		case p.testRequests(patience)+p.testProbes()+len(inbox) > 0:
			lastNews = time.Now()
			runtime.Gosched() // those woken run soonest on this thread
		case napping:
			// time.Sleep would round this up to a millisecond. An interrupted nap is just short.
			nap := unix.NsecToTimespec(int64(min(quiet/napShare, longestNap)))
			_ = unix.Nanosleep(&nap, nil)
		case runtime.GOMAXPROCS(0) == 1:
			runtime.Gosched()
		default:
			p.step(readWork)
		}
	}
}

func (p *pollLoop) testProbes() (ended int) {
	before := len(p.probes)
	p.probes = slices.DeleteFunc(p.probes, func(probe func() bool) bool { return probe() })
	return before - len(p.probes)
}

func (p *pollLoop) testRequests(patience time.Duration) (ended int) {
	completions, err := p.tester.Some(p.handles, patience)
	if err != nil {
		for i := range p.requests {
			completions = append(completions, libmpi.Completion{Index: i, Err: err})
		}
	}
	// From the back, so that filling a gap with the last request moves none that is still to come.
	slices.SortFunc(completions, func(a, b libmpi.Completion) int { return b.Index - a.Index })
	for _, c := range completions {
		r := p.requests[c.Index]
		r.mu.Lock()
		r.completeLocked(&c.Outcome, c.Err)
		p.handles[c.Index] = r.handle
		if r.done {
			p.remove(c.Index)
		}
		r.mu.Unlock()
	}
	return len(completions)
}

func (p *pollLoop) remove(i int) {
	if p.requests[i].size > bulkyBytes {
		p.bulky--
	}
	last := len(p.requests) - 1
	p.requests[i], p.handles[i] = p.requests[last], p.handles[last]
	p.requests[last] = nil
	p.requests, p.handles = p.requests[:last], p.handles[:last]
}

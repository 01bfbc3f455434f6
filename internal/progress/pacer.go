package progress

import (
	"runtime"
	"time"
)

// A Pacer lets Go's scheduler run now and then, in a loop of calls that would
// never block. It is for one goroutine at a time.
//
// The runtime's monitor takes the processor from a goroutine that has run for
// 10 ms and is in C, and having done so wakes every 20 µs for some while. Where
// each rank has one core, those wake-ups add a fifth to the time of a large message.
type Pacer struct {
	work int // in bytes, since the clock was read
	last time.Time
}

const (
	paceEvery = 8 * time.Millisecond
	// Reading the clock would slow a small message. So a call counts as its bytes
	// plus callWork, and the clock is read only after each readWork of those.
	callWork, readWork = 4 << 10, 1 << 20
)

// Step counts one call that moves some bytes.
func (p *Pacer) Step(bytes int) {
	if p.work += callWork + bytes; p.work >= readWork {
		p.yield()
	}
}

func (p *Pacer) yield() {
	p.work = 0
	if time.Since(p.last) > paceEvery {
		runtime.Gosched()
		p.last = time.Now()
	}
}

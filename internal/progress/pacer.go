package progress

import (
	"runtime"
	"time"
)

// A pacer yields to Go's scheduler now and then, in a loop of calls to C that never
// blocks. It is for one goroutine at a time.
//
// The runtime's monitor thread takes the processor from a goroutine that has run for 10 ms and
// is in C. After that the monitor wakes every 20 µs for a while. Where each rank has one core,
// those wake-ups add a fifth to the time of a large message. Yielding sooner avoids them.
type pacer struct {
	work int // in bytes, since the clock was read
	last time.Duration
}

const (
	paceEvery = 8 * time.Millisecond
	// Reading the clock for every call would slow a small message. So each call counts as its
	// bytes plus callWork, and the clock is read only when the count reaches readWork.
	callWork, readWork = 4 << 10, 1 << 20
)

// step counts one call that moves some bytes.
func (p *pacer) step(bytes int) {
	if p.work += callWork + bytes; p.work >= readWork {
		p.yield()
	}
}

func (p *pacer) yield() {
	p.work = 0
	if clock()-p.last > paceEvery {
		runtime.Gosched()
		p.last = clock()
	}
}

package mpi

import (
	"os"
	"runtime"
	"time"
)

// A pacer lets the scheduler run now and then, in a loop of calls that would never block.
//
// The runtime's monitor takes the processor from a goroutine that has run for
// 10 ms and is in C, and having done so wakes every 20 µs for some while. Where
// each rank has one core, those wake-ups add a fifth to the time of a large message.
type pacer struct {
	work int // in bytes, since the clock was read
	last time.Time
}

const (
	paceEvery = 8 * time.Millisecond
	// A call counts as callWork bytes, and the clock is read after each readWork.
	callWork, readWork = 4 << 10, 1 << 20
)

func (p *pacer) step(bytes int) {
	if p.work += callWork + bytes; p.work < readWork {
		return
	}
	p.work = 0
	if time.Since(p.last) > paceEvery {
		runtime.Gosched()
		p.last = time.Now()
	}
}

// spareProcessor raises GOMAXPROCS from 1 to 2, unless the user has set it. With
// no idle processor, the monitor takes the only one from every call to C that
// lasts 20 µs, however well paced.
func spareProcessor() {
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) == 1 {
		runtime.GOMAXPROCS(2)
	}
}

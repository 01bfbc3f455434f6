package libmpi

// #include "shim.h"
import "C"

import (
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"
)

// A RecvGuard keeps a message that is too long from being written past a
// buffer; recvguard.c says how. It is an index into the table there, and the
// zero RecvGuard guards nothing.
type RecvGuard int32

// quickGuard is taken without a lock, and is all that a program of blocking calls uses.
const quickGuard RecvGuard = 1

var guards struct {
	enabled    bool
	quickTaken atomic.Bool
	sync.Mutex // guards spare, and writes to mr_guards_used
	spare      []RecvGuard
}

// enableGuards uses the table's first entry for good, on the stand-in for empty buffers.
func enableGuards() error {
	start := C.uintptr_t(uintptr(unsafe.Pointer(&nothing)))
	*RecvGuard(0).entry() = C.struct_guard{start: start, end: start + C.uintptr_t(len(nothing))}
	C.mr_guards_used = C.int32_t(quickGuard + 1)
	guards.enabled = true
	return nil
}

// GuardRecv guards a buffer that MPI is about to receive into.
func GuardRecv(buffer []byte) (RecvGuard, error) {
	if len(buffer) == 0 || !guards.enabled {
		return 0, nil
	}
	g := quickGuard
	if guards.quickTaken.Load() || guards.quickTaken.Swap(true) {
		if g = takeGuard(); g == 0 {
			return 0, fmt.Errorf("more than %d receives are pending", C.GUARDS-2)
		}
	}
	// These need no barrier: half an entry guards nothing, and a call to MPI precedes any copy into the buffer.
	g.entry().start = C.uintptr_t(addressOf(buffer))
	g.Resume(len(buffer))
	return g, nil
}

var guardTable = &C.mr_guards

func (g RecvGuard) entry() *C.struct_guard { return &guardTable[g] }

func takeGuard() (g RecvGuard) {
	guards.Lock()
	defer guards.Unlock()
	if last := len(guards.spare) - 1; last >= 0 {
		g, guards.spare = guards.spare[last], guards.spare[:last]
	} else if C.mr_guards_used < C.GUARDS {
		g = RecvGuard(atomic.AddInt32((*int32)(&C.mr_guards_used), 1) - 1)
	}
	return g
}

// Pause suspends the guard between the receives of a persistent request.
func (g RecvGuard) Pause() {
	if g != 0 {
		g.entry().end = 0
	}
}

// Resume ends a Pause, given the length of the buffer.
func (g RecvGuard) Resume(bytes int) {
	if g != 0 {
		g.entry().end = g.entry().start + C.uintptr_t(bytes)
	}
}

// Release ends the guard, once the receive is done.
func (g RecvGuard) Release() {
	if g == 0 {
		return
	}
	*g.entry() = C.struct_guard{}
	if g == quickGuard {
		guards.quickTaken.Store(false)
		return
	}
	guards.Lock()
	guards.spare = append(guards.spare, g)
	guards.Unlock()
}

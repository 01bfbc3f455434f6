package libmpi

// #include "shim.h"
import "C"

import (
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"
)

// A RecvGuard keeps a message that is too long from being written past a buffer; recvguard.c says how. It is
// an index into the table there, which it takes when it is first set, and keeps for later buffers until Release.
type RecvGuard int32

var guards struct {
	enabled    bool
	sync.Mutex // guards spare, and writes to mr_guards_used
	spare      []RecvGuard
}

// enableGuards uses the table's first entry for good, on the stand-in for empty buffers.
func enableGuards() error {
	start := C.uintptr_t(uintptr(unsafe.Pointer(&nothing)))
	*RecvGuard(0).entry() = C.struct_guard{start: start, end: start + C.uintptr_t(len(nothing))}
	C.mr_guards_used = 1
	guards.enabled = true
	return nil
}

// Set guards a buffer that MPI is about to receive into.
func (g *RecvGuard) Set(buffer []byte) error {
	if len(buffer) == 0 || !guards.enabled {
		return nil
	}
	if *g == 0 {
		if *g = takeGuard(); *g == 0 {
			return fmt.Errorf("more than %d receives are pending", C.GUARDS-1)
		}
	}
	// These need no barrier: half an entry guards nothing, and a call to MPI precedes any copy into the buffer.
	entry, start := g.entry(), C.uintptr_t(addressOf(buffer))
	entry.start, entry.end = start, start+C.uintptr_t(len(buffer))
	return nil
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

// Clear follows Set, once the receive is done.
func (g RecvGuard) Clear() {
	if g != 0 {
		*g.entry() = C.struct_guard{}
	}
}

// Release clears the guard, and gives its place in the table back.
func (g *RecvGuard) Release() {
	if *g == 0 {
		return
	}
	g.Clear()
	guards.Lock()
	defer guards.Unlock()
	guards.spare, *g = append(guards.spare, *g), 0
}

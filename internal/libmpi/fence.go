package libmpi

// #include "shim.h"
import "C"

import (
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"
)

// A Fence keeps a message that is too long from being written past a buffer;
// fence.c says how. The zero Fence is none.
type Fence int32

// quickFence needs no lock, and is all that a program of blocking calls uses.
const quickFence Fence = 1

var fences struct {
	quickTaken atomic.Bool
	sync.Mutex // guards spare, and writes to mr_fences_used
	spare      []Fence
}

// fenceNothing uses the first entry for good, on the stand-in for empty buffers.
func fenceNothing() {
	start := C.uintptr_t(uintptr(unsafe.Pointer(&nothing)))
	*Fence(0).entry() = C.struct_fence{start: start, end: start + C.uintptr_t(len(nothing))}
	C.mr_fences_used = C.int32_t(quickFence + 1)
}

// Raise puts a fence around a buffer, before MPI receives into it.
func Raise(buffer []byte) (Fence, error) {
	if len(buffer) == 0 || loaded.ABI != OpenMPI {
		return 0, nil
	}
	f := quickFence
	if fences.quickTaken.Swap(true) {
		if f = takeFence(); f == 0 {
			return 0, fmt.Errorf("more than %d receives are pending", C.FENCES-2)
		}
	}
	start := uintptr(unsafe.Pointer(&buffer[0]))
	f.entry().end = C.uintptr_t(start + uintptr(len(buffer)))
	atomic.StoreUintptr(f.start(), start)
	return f, nil
}

var fenceTable = &C.mr_fences

func (f Fence) entry() *C.struct_fence { return &fenceTable[f] }
func (f Fence) start() *uintptr        { return (*uintptr)(unsafe.Pointer(&f.entry().start)) }

func takeFence() (f Fence) {
	fences.Lock()
	defer fences.Unlock()
	if last := len(fences.spare) - 1; last >= 0 {
		f, fences.spare = fences.spare[last], fences.spare[:last]
	} else if C.mr_fences_used < C.FENCES {
		f = Fence(atomic.AddInt32((*int32)(&C.mr_fences_used), 1) - 1)
	}
	return f
}

// Lower takes the fence down, once the receive is done.
func (f Fence) Lower() {
	if f == 0 {
		return
	}
	atomic.StoreUintptr(f.start(), 0)
	if f == quickFence {
		fences.quickTaken.Store(false)
		return
	}
	fences.Lock()
	defer fences.Unlock()
	fences.spare = append(fences.spare, f)
}

package libmpi

// #include "shim.h"
import "C"

import (
	"os"
	"slices"
	"strings"
	"unsafe"
)

// AllocateShared makes a shared window to which this rank gives some bytes, and
// opens an epoch on it that lasts until UnlockAll.
func AllocateShared(comm Handle, bytes int) (Handle, error) {
	window, _, err := Allocate(comm, bytes, 1, true)
	if err != nil {
		return 0, err
	}
	return window, blockingCall(func() C.int { return C.mr_Win_lock_all(C.int(modeNoCheck), C.handle(window)) })
}

// Segment returns the memory that a rank gave to a shared window.
func Segment(window Handle, rank int) ([]byte, error) {
	var bytes C.int64_t
	var unit C.int
	var base *C.char
	err := nonblockingCall(func() C.int { return C.mr_Win_shared_query(C.handle(window), C.int(rank), &bytes, &unit, &base) }) //nolint:gocritic // it objects to code that cgo generates
	return unsafe.Slice((*byte)(unsafe.Pointer(base)), bytes), err
}

// SyncWindow is MPI_Win_sync.
func SyncWindow(window Handle) error {
	return nonblockingCall(func() C.int { return C.mr_Win_sync(C.handle(window)) })
}

// FreeWindow is MPI_Win_free.
func FreeWindow(window Handle) error {
	handle := C.handle(window)
	return blockingCall(func() C.int { return C.mr_Win_free(&handle) })
}

// Allocate makes a window to which this rank gives some bytes, in elements of unit bytes.
// If all ranks are on one node, they may all ask that it be shared.
func Allocate(comm Handle, bytes, unit int, shared bool) (Handle, []byte, error) {
	var window C.handle
	var base *C.char
	err := blockingCall(func() (code C.int) {
		if shared {
			code = C.mr_Win_allocate_shared(C.int64_t(bytes), C.int(unit), C.handle(infoNull), C.handle(comm), &base, &window) //nolint:gocritic // it objects to code that cgo generates
		} else {
			code = C.mr_Win_allocate(C.int64_t(bytes), C.int(unit), C.handle(infoNull), C.handle(comm), &base, &window) //nolint:gocritic // as above
		}
		if code != 0 {
			return code
		}
		return C.mr_Win_set_errhandler(window, C.handle(errorsReturn))
	})
	if err != nil {
		return 0, nil, err
	}
	return Handle(window), unsafe.Slice((*byte)(unsafe.Pointer(base)), bytes), nil
}

// CrashesInSwaps reports whether the library is Open MPI 4 with its component
// osc/rdma on offer. Within a node, that crashes in MPI_Compare_and_swap. A shared window avoids it.
func CrashesInSwaps() bool {
	chosen, excluded := strings.CutPrefix(os.Getenv("OMPI_MCA_osc"), "^")
	return strings.HasPrefix(loaded.Version, "Open MPI v4") && (chosen == "" || strings.Contains(chosen, "rdma") != excluded)
}

// WindowFaults are the calls that the library gets wrong on one window.
type WindowFaults struct {
	// Swaps says that MPI_Compare_and_swap may crash; see [CrashesInSwaps].
	Swaps bool
	// NarrowSwaps says that it does nothing to an element of under 32 bits, and reports success.
	NarrowSwaps bool
	// PaddedPairs says that combining several pairs such as MPI_DOUBLE_INT overruns a
	// buffer of the library's, which has no room for their padding.
	PaddedPairs bool
}

// FaultsOf returns the faults of a window. Most are those of Open MPI's component osc/ucx.
func FaultsOf(window Handle) (WindowFaults, error) {
	if !isOpenMPI() {
		return WindowFaults{}, nil
	}
	var length C.int
	name := make([]C.char, maxText)
	err := nonblockingCall(func() C.int { return C.mr_Win_get_name(C.handle(window), &name[0], &length) })
	component, _, _ := strings.Cut(C.GoString(&name[0]), " ") // each names its windows, as in "ucx window 3"
	isFour := isBefore(namedOpenMPI, 5)
	return WindowFaults{
		Swaps:       isFour && component == "rdma",
		NarrowSwaps: isFour && component == "ucx",
		PaddedPairs: component == "ucx",
	}, err
}

// AccumulatesWrongly reports whether the library has one of the faults that ops.c mends for
// reductions of integers. A one-sided call takes no operation of ours, and can only be refused.
func AccumulatesWrongly(op, datatype Handle) bool {
	if isOpenMPI() {
		return op == Sum && slices.Contains([]Handle{Int8, Uint8, Int16, Uint16}, datatype)
	}
	return (op == Min || op == Max) && slices.Contains([]Handle{Uint8, Uint16, Uint32, Uint64}, datatype) && hasBadIntegerOps()
}

// Fence is MPI_Win_fence.
func Fence(window Handle) error {
	return blockingCall(func() C.int { return C.mr_Win_fence(0, C.handle(window)) })
}

// Lock is MPI_Win_lock.
func Lock(window Handle, rank int, exclusive bool) error {
	kind := lockShared
	if exclusive {
		kind = lockExclusive
	}
	return blockingCall(func() C.int { return C.mr_Win_lock(C.int(kind), C.int(rank), 0, C.handle(window)) })
}

// Unlock is MPI_Win_unlock.
func Unlock(window Handle, rank int) error {
	return blockingCall(func() C.int { return C.mr_Win_unlock(C.int(rank), C.handle(window)) })
}

// Flush is MPI_Win_flush.
func Flush(window Handle, rank int) error {
	return blockingCall(func() C.int { return C.mr_Win_flush(C.int(rank), C.handle(window)) })
}

// LockAll is MPI_Win_lock_all.
func LockAll(window Handle) error {
	return blockingCall(func() C.int { return C.mr_Win_lock_all(0, C.handle(window)) })
}

// UnlockAll is MPI_Win_unlock_all.
func UnlockAll(window Handle) error {
	return blockingCall(func() C.int { return C.mr_Win_unlock_all(C.handle(window)) })
}

// FlushAll is MPI_Win_flush_all.
func FlushAll(window Handle) error {
	return blockingCall(func() C.int { return C.mr_Win_flush_all(C.handle(window)) })
}

// A RemoteVerb is a kind of one-sided call.
type RemoteVerb uint32

// The one-sided calls.
const (
	Put            RemoteVerb = C.PUT
	Get            RemoteVerb = C.GET
	Accumulate     RemoteVerb = C.ACCUMULATE
	GetAccumulate  RemoteVerb = C.GET_ACCUMULATE
	FetchAndOp     RemoteVerb = C.FETCH_AND_OP
	CompareAndSwap RemoteVerb = C.COMPARE_AND_SWAP
)

// A Remote holds the arguments of a one-sided call.
type Remote struct {
	Verb       RemoteVerb
	Window, Op Handle
	// Origin is the local buffer. For CompareAndSwap it holds the new element, and then the one to compare.
	Origin Buffer
	Result []byte // gets the target's old element
	Rank   int
	At     int     // in the window's elements
	Target *Layout // nil if the target's elements lie end to end
}

// Start makes the call, whose buffers MPI may use until the next flush, unlock or fence.
func (r *Remote) Start() error {
	origin, err := r.Origin.run()
	if err != nil {
		return err
	}
	defer r.Origin.Layout.Release(Handle(origin._type))
	target := r.Origin.Element.run(r.Origin.Len())
	if r.Target != nil {
		datatype, err := r.Target.Datatype()
		if err != nil {
			return err
		}
		defer r.Target.Release(datatype)
		target = C.struct_run{count: 1, _type: C.handle(datatype)}
	}
	return blockingCall(func() C.int { // it may wait for a lock that Lock has only asked for
		return C.mr_remote(uint32(r.Verb), C.handle(r.Window), address(r.Origin.Bytes, 0), origin, address(r.Result, 1),
			C.int(r.Rank), C.int64_t(r.At), target, C.handle(r.Op))
	})
}

// SetByte puts a one in the first byte of an element of a rank's part. Like any one-sided call, it needs an epoch.
func SetByte(window Handle, rank, at int) error {
	one := C.struct_run{count: 1, _type: C.handle(byteType)}
	return blockingCall(func() C.int {
		return C.mr_remote(C.PUT, C.handle(window), &C.mr_one, one, nil, C.int(rank), C.int64_t(at), one, 0)
	})
}

package libmpi

// #include "shim.h"
import "C"

import "unsafe"

// AllocateShared makes a shared window to which this rank gives some bytes, and
// opens an epoch on it that lasts until FreeWindow.
func AllocateShared(comm Handle, bytes int) (Handle, error) {
	var window C.handle
	var base *C.char
	err := blockingCall(func() C.int {
		code := C.mr_Win_allocate_shared(C.int64_t(bytes), 1, C.handle(infoNull), C.handle(comm), &base, &window) //nolint:gocritic // it objects to code that cgo generates
		if code == 0 {
			code = C.mr_Win_set_errhandler(window, C.handle(errorsReturn))
		}
		if code == 0 {
			code = C.mr_Win_lock_all(C.int(modeNoCheck), window)
		}
		return code
	})
	return Handle(window), err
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

// FreeWindow ends the epoch and frees the window.
func FreeWindow(window Handle) error {
	handle := C.handle(window)
	return blockingCall(func() C.int {
		if code := C.mr_Win_unlock_all(handle); code != 0 {
			return code
		}
		return C.mr_Win_free(&handle)
	})
}

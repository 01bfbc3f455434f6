package mpi

import (
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/millrace-hpc/millrace/internal/libmpi"
	"github.com/millrace-hpc/millrace/internal/progress"
)

// KeepRegistrationCaches leaves on the caches that make RDMA fast for buffers
// that are used again. [Main] otherwise turns them off, because they are unsafe
// for memory that Go manages. Call it before Main; afterwards it does nothing.
//
// It is for a program whose large buffers come from [Alloc]. Any other buffer
// is still safe, but is copied on its way to or from MPI.
func KeepRegistrationCaches() { keepsCaches.Store(true) }

// keepsCaches is read once, as MPI starts.
var keepsCaches atomic.Bool

// Alloc returns n zeroed elements of memory that the C library manages, which
// MPI can use with no copy while registration caches are on; see
// [KeepRegistrationCaches]. The slice starts on a page, is not garbage
// collected, and is valid until [Free]. Alloc does not need MPI to be running.
func Alloc[T any](n int) ([]T, error) {
	const call = "Alloc"
	element := bufferOf[T](nil)
	if err := element.check(call); err != nil {
		return nil, err
	}
	if most := math.MaxInt / 2 / element.unit; n < 0 || n > most {
		return nil, refuse(call, ErrCount, "%d elements is outside 0..%d", n, most)
	}
	if n == 0 {
		return nil, nil
	}
	memory, err := libmpi.Alloc(n * element.unit)
	if err != nil {
		return nil, during(call, err)
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), n), nil
}

// Free releases a slice from [Alloc], which may have been shortened. Using it
// afterwards is a fault. Any other slice, or one that a pending or persistent
// [Request] or a one-sided call uses, is an [ErrBuffer].
func Free[T any](buf []T) error {
	if cap(buf) == 0 {
		return nil
	}
	if err := libmpi.FreeAlloc(unsafe.Pointer(unsafe.SliceData(buf)), progress.Uses); err != nil {
		return refuse("Free", ErrBuffer, "%v", err)
	}
	return nil
}

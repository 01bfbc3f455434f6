//go:build stress

package stress

// #include <stdlib.h>
import "C"

import "unsafe"

// escaped keeps what the mistakes allocate on the heap.
var escaped unsafe.Pointer

// readUninitialized returns what a fresh block of C memory holds.
func readUninitialized() uintptr {
	block := C.malloc(8)
	defer C.free(block)
	return *(*uintptr)(block)
}

// leaveGoPointerInC stores a Go pointer in C memory without pinning it.
func leaveGoPointerInC() {
	block := C.calloc(1, 8)
	defer C.free(block)
	*(**int)(block) = new(int)
}

// reachPastObject takes a small object for a large one.
func reachPastObject() {
	escaped = unsafe.Pointer(new([32]byte))
	_ = unsafe.Slice((*byte)(escaped), 1<<10)
}

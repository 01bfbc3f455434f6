package collectives

import (
	"fmt"
	"unsafe"
)

// Checks of arguments, for a group of size ranks. A call passes the result to
// perform and doesn't return it itself, so that the other ranks hear of the mistake.

func checkRank(role string, rank, size int) error {
	if rank < 0 || rank >= size {
		return fmt.Errorf("%s %d is outside 0..%d", role, rank, size-1)
	}
	return nil
}

// checkBlocks checks that a buffer holds one block for each rank.
func checkBlocks(name string, length, block, size int) error {
	if length != block*size {
		return fmt.Errorf("%s has %d elements, and needs %d for each of %d ranks", name, length, block, size)
	}
	return nil
}

// checkParts checks that there is one part for each rank.
func checkParts(parts, size int) error {
	if parts != size {
		return fmt.Errorf("there are %d parts for %d ranks", parts, size)
	}
	return nil
}

// overlap reports whether a and b have any memory in common, and if so, how many
// bytes after b's start a starts.
func overlap(a, b []byte) (shift int, ok bool) {
	shift = int(uintptr(unsafe.Pointer(unsafe.SliceData(a))) - uintptr(unsafe.Pointer(unsafe.SliceData(b))))
	return shift, max(shift, 0) < min(shift+len(a), len(b))
}

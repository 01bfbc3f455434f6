// Package hugepage makes large arrays that Linux may back with huge pages. Filling a new
// array otherwise takes a page fault every 4 KiB, which costs more than the filling does.
package hugepage

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// Bytes is the size of a huge page.
const Bytes = 2 << 20

// Make is the built-in make, for an array that is about to be filled.
func Make[T raw.Number](n int) []T {
	array := make([]T, n)
	if pages := within(raw.Bytes(array)); len(pages) > 0 {
		_ = unix.Madvise(pages, unix.MADV_HUGEPAGE) // only advice
	}
	return array
}

// Whole returns at least n zero bytes, as whole huge pages.
func Whole(n int) []byte {
	n = (n + Bytes - 1) &^ (Bytes - 1)
	pages := within(Make[byte](n + Bytes))[:n]
	// This gives back any small pages that the heap had already put here, so that the next touch brings a huge one.
	_ = unix.Madvise(pages, unix.MADV_DONTNEED)
	return pages
}

// within returns the huge pages that lie wholly in b.
func within(b []byte) []byte {
	skip := int(-uintptr(unsafe.Pointer(unsafe.SliceData(b))) % Bytes)
	if len(b) < skip+Bytes {
		return nil
	}
	return b[skip:][:(len(b)-skip)&^(Bytes-1)]
}

// Package hugepage makes large arrays that Linux may back with huge pages. Filling a new
// array otherwise takes a page fault every 4 KiB, which costs more than the filling does.
package hugepage

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/raw"
)

// Bytes is the size of a huge page.
const Bytes = 2 << 20

// Make is the built-in make, for an array that is about to be filled.
func Make[T raw.Number](n int) []T {
	array := make([]T, n)
	if pages := pagesIn(raw.Bytes(array), Bytes); len(pages) > 0 {
		_ = unix.Madvise(pages, unix.MADV_HUGEPAGE) // only advice
	}
	return array
}

// Whole returns at least n zero bytes, as whole huge pages.
func Whole(n int) []byte {
	n = (n + Bytes - 1) &^ (Bytes - 1)
	return pagesIn(Untouched(n+Bytes), Bytes)[:n]
}

// Untouched returns n zero bytes, which must be a huge page or more. They are aligned to
// 8 KiB, and none is resident until it is used. Only their ends are in small pages.
func Untouched(n int) []byte {
	b := Make[byte](n)
	// This gives back any small pages that the heap had already put here, so that the next touch brings a huge one.
	_ = unix.Madvise(pagesIn(b, os.Getpagesize()), unix.MADV_DONTNEED)
	return b
}

// pagesIn returns the pages of a size that lie wholly in b.
func pagesIn(b []byte, size int) []byte {
	skip := int(-uintptr(unsafe.Pointer(unsafe.SliceData(b))) % uintptr(size))
	if len(b) < skip+size {
		return nil
	}
	return b[skip:][:(len(b)-skip)&^(size-1)]
}

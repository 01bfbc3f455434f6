package libmpi

/*
#include <stdlib.h>
#include <sys/mman.h>

static void *map_pages(size_t bytes) {
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

// Unlike C.malloc, this can fail without ending the process.
static void *try_malloc(size_t bytes) { return malloc(bytes); }
*/
import "C"

// Memory that libc manages, which is safe under a registration cache; see regcache.go.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
)

// staging says that MPI must see no other memory.
var staging bool

// MustStage reports whether MPI must be given a copy of a buffer, from [Malloc].
func MustStage(buffer []byte) bool { return staging && len(buffer) > 0 && !isAllocated(buffer) }

// Malloc returns n > 0 bytes of C's heap, for a staged copy.
func Malloc(n int) ([]byte, error) {
	start := C.try_malloc(C.size_t(n))
	if start == nil {
		return nil, errNoMemory(n)
	}
	return unsafe.Slice((*byte)(start), n), nil
}

// FreeMalloc frees what Malloc returned.
func FreeMalloc(buffer []byte) { C.free(unsafe.Pointer(&buffer[0])) }

func errNoMemory(n int) error {
	return &Error{Class: "MPI_ERR_NO_MEM", Text: fmt.Sprintf("there is no memory for %d bytes", n)}
}

// An allocation is the result of one Alloc.
type allocation struct {
	start, end uintptr
	freed      atomic.Bool
}

var allocations struct {
	sync.RWMutex
	// sorted is in descending order of address, as the kernel hands them out, so that most are appended.
	sorted []*allocation
	// recent spares a small message the lock. It is indexed by a buffer's page number.
	recent [61]atomic.Pointer[allocation]
}

func addressOf(buffer []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(buffer))) }

// searchLocked returns the index of the last allocation to start at or below an address, and whether it starts there.
func searchLocked(address uintptr) (int, bool) {
	return slices.BinarySearchFunc(allocations.sorted, address, func(a *allocation, address uintptr) int {
		return cmp.Compare(address, a.start)
	})
}

// Alloc returns n > 0 zeroed bytes, on pages of their own.
func Alloc(n int) ([]byte, error) {
	pages := C.map_pages(C.size_t(n))
	if pages == nil {
		return nil, errNoMemory(n)
	}
	a := &allocation{start: uintptr(pages), end: uintptr(pages) + uintptr(n)}
	allocations.Lock()
	defer allocations.Unlock()
	i, _ := searchLocked(a.start)
	allocations.sorted = slices.Insert(allocations.sorted, i, a)
	return unsafe.Slice((*byte)(pages), n), nil
}

// FreeAlloc frees the result of Alloc that starts at an address, unless inUse objects.
func FreeAlloc(start unsafe.Pointer, inUse func(whole []byte) bool) error {
	allocations.Lock()
	i, found := searchLocked(uintptr(start))
	if !found {
		allocations.Unlock()
		return errors.New("the buffer was freed already, or is not the start of one from Alloc")
	}
	a := allocations.sorted[i]
	if inUse(unsafe.Slice((*byte)(start), a.end-a.start)) {
		allocations.Unlock()
		return errors.New("a request that is not done still uses the buffer")
	}
	a.freed.Store(true)
	allocations.sorted = slices.Delete(allocations.sorted, i, i+1)
	allocations.Unlock()
	if code, err := C.munmap(start, C.size_t(a.end-a.start)); code != 0 {
		return fmt.Errorf("munmap: %w", err)
	}
	return nil
}

func (a *allocation) holds(buffer []byte) bool {
	start := addressOf(buffer)
	return a != nil && a.start <= start && start+uintptr(len(buffer)) <= a.end && !a.freed.Load()
}

func isAllocated(buffer []byte) bool {
	recent := &allocations.recent[addressOf(buffer)>>12%uintptr(len(allocations.recent))]
	if recent.Load().holds(buffer) {
		return true
	}
	allocations.RLock()
	defer allocations.RUnlock()
	i, _ := searchLocked(addressOf(buffer))
	if i == len(allocations.sorted) || !allocations.sorted[i].holds(buffer) {
		return false
	}
	recent.Store(allocations.sorted[i])
	return true
}

// Overlap reports whether two slices share a byte.
func Overlap(a, b []byte) bool {
	x, y := addressOf(a), addressOf(b)
	return len(a) > 0 && len(b) > 0 && x < y+uintptr(len(b)) && y < x+uintptr(len(a))
}

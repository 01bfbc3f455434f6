package shm

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// An arena hands out whole pages.
type arena struct {
	mu     sync.Mutex // guards the rest
	free   extents
	used   map[int]int // size by offset
	closed bool
}

// Alloc returns n > 0 zeroed bytes of the region, or nil if there is no room.
func (r *Region) Alloc(n int) []byte {
	a := &r.arena
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed || n > r.locator.Arena {
		return nil
	}
	size := roundUp(n, os.Getpagesize())
	offset, ok := a.free.take(size)
	if !ok {
		return nil
	}
	memory := r.arenaWindow.view(offset, size)
	// Claiming the pages now turns a shortage into nil, and not a later SIGBUS.
	if memory == nil || unix.Fallocate(r.locator.File, 0, int64(offset), int64(size)) != nil {
		a.free.give(offset, size)
		return nil
	}
	a.used[offset] = size
	return memory[:n:n]
}

// Free gives an allocation's pages back to the kernel. b must begin where it does.
func (r *Region) Free(b []byte) error {
	a := &r.arena
	a.mu.Lock()
	defer a.mu.Unlock()
	offset := r.Offset(b)
	size, ok := a.used[offset]
	if !ok {
		return errors.New("the buffer was freed already, or is not the start of an allocation")
	}
	if err := unix.Madvise(r.arenaWindow.view(offset, size), unix.MADV_REMOVE); err != nil {
		return os.NewSyscallError("madvise", err)
	}
	delete(a.used, offset)
	a.free.give(offset, size)
	return r.unmapIfUnusedLocked()
}

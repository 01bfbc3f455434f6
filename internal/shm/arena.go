package shm

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// An arena hands out whole pages, first fit.
type arena struct {
	mu     sync.Mutex  // guards the rest
	free   []extent    // in order, and never adjacent
	used   map[int]int // size by offset
	closed bool
}

type extent struct{ offset, size int }

// Alloc returns n > 0 zeroed bytes of the segment, or nil if there is no room.
func (s *Segment) Alloc(n int) []byte {
	a := &s.arena
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed || n > s.card.Arena {
		return nil
	}
	size := roundUp(n, os.Getpagesize())
	i := slices.IndexFunc(a.free, func(e extent) bool { return e.size >= size })
	if i < 0 {
		return nil
	}
	// Claiming the pages now turns a shortage into nil, and not a later SIGBUS.
	offset := a.free[i].offset
	if unix.Fallocate(s.card.File, 0, int64(offset), int64(size)) != nil {
		return nil
	}
	if a.free[i] = (extent{offset + size, a.free[i].size - size}); a.free[i].size == 0 {
		a.free = slices.Delete(a.free, i, i+1)
	}
	a.used[offset] = size
	return s.memory[offset:][:n:n]
}

// Free gives an allocation's pages back to the kernel. b must begin where it does.
func (s *Segment) Free(b []byte) error {
	a := &s.arena
	a.mu.Lock()
	defer a.mu.Unlock()
	offset := int(Address(b) - s.card.Base)
	size, ok := a.used[offset]
	if !ok {
		return errors.New("the buffer was freed already, or is not the start of an allocation")
	}
	if err := unix.Madvise(s.memory[offset:][:size], unix.MADV_REMOVE); err != nil {
		return os.NewSyscallError("madvise", err)
	}
	delete(a.used, offset)
	i, _ := slices.BinarySearchFunc(a.free, offset, func(e extent, offset int) int { return cmp.Compare(e.offset, offset) })
	a.free = slices.Insert(a.free, i, extent{offset, size})
	a.mergeLocked(i + 1)
	a.mergeLocked(i)
	return s.unmapIfUnusedLocked()
}

// mergeLocked joins free extent i to the one before it, if they touch.
func (a *arena) mergeLocked(i int) {
	if i > 0 && i < len(a.free) && a.free[i-1].offset+a.free[i-1].size == a.free[i].offset {
		a.free[i-1].size += a.free[i].size
		a.free = slices.Delete(a.free, i, i+1)
	}
}

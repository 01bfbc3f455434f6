package shm

import (
	"errors"
	"math/bits"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A window maps as much of one part of a region's file as has been used, so that
// address space is reserved in proportion to use.
//
// It grows by mapping a longer prefix of the part, a power of two long. The earlier
// mappings may be in use, and so stay, as other views of the same pages.
type window struct {
	file         int
	offset, size int // of the part

	growing  sync.Mutex
	mappings atomic.Pointer[[][]byte] // the longest first
}

const minWindow = 1 << 20

func mapPart(file, offset, size int) ([]byte, error) {
	memory, err := unix.Mmap(file, int64(offset), size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	// A core dump would otherwise fill in every page.
	_ = unix.Madvise(memory, unix.MADV_DONTDUMP)
	return memory, nil
}

func (w *window) mapped() [][]byte {
	if mappings := w.mappings.Load(); mappings != nil {
		return *mappings
	}
	return nil
}

// view returns n bytes at an offset in the file, or nil if they lie outside the part
// or there is no address space for them.
func (w *window) view(offset, n int) []byte {
	start, end := offset-w.offset, offset-w.offset+n
	if start < 0 || end > w.size {
		return nil
	}
	for {
		if mappings := w.mapped(); mappings != nil && end <= len(mappings[0]) {
			return mappings[0][start:end:end]
		}
		if w.grow(end) != nil {
			return nil
		}
	}
}

func (w *window) grow(size int) error {
	w.growing.Lock()
	defer w.growing.Unlock()
	old := w.mapped()
	if old != nil && size <= len(old[0]) {
		return nil
	}
	memory, err := mapPart(w.file, w.offset, min(1<<bits.Len(uint(max(size, minWindow)-1)), w.size))
	if err == nil {
		w.mappings.Store(new(append([][]byte{memory}, old...)))
	}
	return err
}

// find is the inverse of view.
func (w *window) find(b []byte) (offset int, ok bool) {
	for _, memory := range w.mapped() {
		if at := Address(b) - Address(memory); at < uintptr(len(memory)) && len(b) <= len(memory)-int(at) {
			return w.offset + int(at), true
		}
	}
	return 0, false
}

func (w *window) unmap() (err error) {
	for _, memory := range w.mapped() {
		err = errors.Join(err, unix.Munmap(memory))
	}
	return err
}

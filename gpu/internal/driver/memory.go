//go:build cuda

package driver

// #include <cuda.h>
import "C"

import (
	"fmt"
	"unsafe"

	"gorgonia.org/cu"
)

// A Pointer is an address in device memory.
type Pointer = cu.DevicePtr

// Pinned is page-locked host memory, the only kind that a stream may copy.
type Pinned []byte

func (p Pinned) pointer() unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(p)) }

// PageBytes is the size of a page of device memory.
const PageBytes = 2 << 20

// Footprint returns the device memory to allow for an allocation. The driver
// hands out large ones in whole pages, and cuts small ones from shared pages.
func Footprint(bytes int) int {
	unit := 512
	if bytes > PageBytes/2 {
		unit = PageBytes
	}
	return (bytes + unit - 1) / unit * unit
}

// FreeBytes returns how much of the device's memory no process holds.
func (c *Calls) FreeBytes() int {
	return get(c, "cuMemGetInfo", func() (int, error) {
		free, _, err := cu.MemInfo()
		return int(free), err
	})
}

// Alloc allocates device memory.
func (c *Calls) Alloc(bytes int) Pointer {
	return get(c, fmt.Sprintf("cuMemAlloc of %d bytes", bytes), func() (Pointer, error) {
		return cu.MemAlloc(int64(bytes))
	})
}

// Free frees *p, unless it is zero, and zeroes it.
func (c *Calls) Free(p *Pointer) {
	if *p != 0 {
		c.note("cuMemFree", cu.MemFree(*p))
		*p = 0
	}
}

// Pin allocates pinned memory.
func (c *Calls) Pin(bytes int) Pinned {
	return get(c, fmt.Sprintf("cuMemHostAlloc of %d bytes", bytes), func() (Pinned, error) {
		var p unsafe.Pointer
		if err := check(C.cuMemHostAlloc(&p, C.size_t(bytes), 0)); err != nil { //nolint:gocritic // it sees what cgo generates
			return nil, err
		}
		return unsafe.Slice((*byte)(p), bytes), nil
	})
}

// Unpin frees *p, unless it is nil, and makes it nil.
func (c *Calls) Unpin(p *Pinned) {
	if memory := p.pointer(); memory != nil {
		*p = nil // first, so that the garbage collector never sees a freed address
		c.note("cuMemFreeHost", cu.MemFreeHost(memory))
	}
}

// Upload queues a copy of all of from.
func (c *Calls) Upload(s Stream, to Pointer, from Pinned) {
	c.try("cuMemcpyHtoDAsync", func() error { return cu.MemcpyHtoDAsync(to, from.pointer(), int64(len(from)), s) })
}

// Download queues a copy that fills to.
func (c *Calls) Download(s Stream, to Pinned, from Pointer) {
	c.try("cuMemcpyDtoHAsync", func() error { return cu.MemcpyDtoHAsync(to.pointer(), from, int64(len(to)), s) })
}

// Fill queues the setting of whole 4-byte words.
func (c *Calls) Fill(s Stream, p Pointer, word uint32, bytes int) {
	c.try("cuMemsetD32Async", func() error { return cu.MemsetD32Async(p, uint(word), int64(bytes/4), s) })
}

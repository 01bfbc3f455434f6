package shm

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/progress/waker"
)

const (
	// lineSize keeps apart words that different processes write. It is two cache
	// lines, since CPUs fetch lines in pairs.
	lineSize = 128
	// pageSize is a multiple of any kernel's.
	pageSize = 64 << 10

	loanSlots = 8000
)

// control is the start of a region. After it come the rings, the staging area
// and the arena.
type control struct {
	nonce  uint64      // a copy of Locator.Nonce
	closed atomic.Bool // the owner has stopped reading
	_      [lineSize - 12]byte
	armed  atomic.Bool // the owner wants to be woken by the next write
	_      [lineSize - 4]byte
	loans  [loanSlots]atomic.Uint64
}

// A Locator tells a peer how to find a region. It is plain data.
type Locator struct {
	Nonce       uint64 // random, so that no other region passes for this one
	PID         int
	File, Waker int // the owner's descriptors
	WakerInode  uint64
	Base        uintptr // where the owner has mapped its start
	Layout
}

// A Layout is what a region holds.
type Layout struct {
	Rings          int // one for each process of the host
	Staging, Arena int // in bytes
}

// ringSize is smaller on a host with many processes: n of them have n² rings.
func (l Layout) ringSize() int {
	size := 512 << 10
	for size > 64<<10 && size*l.Rings > 4<<20 {
		size /= 2
	}
	return size
}

func (l Layout) ringOffset(i int) int { return pageSize + i*(lineSize+l.ringSize()) }

func (l Layout) stagingOffset() int { return roundUp(l.ringOffset(l.Rings), pageSize) }

func (l Layout) arenaOffset() int { return roundUp(l.stagingOffset()+l.Staging, pageSize) }

func (c Locator) fileName() string { return fmt.Sprintf("millrace-%016x", c.Nonce) }

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// A mapping is a region as its owner or a peer sees it.
type mapping struct {
	locator Locator
	file    int
	memory  []byte // the control block and the rings
	*control
	stagingWindow, arenaWindow *window
}

// mapFile takes over the file, and closes it if it fails.
func mapFile(file int, locator Locator) (mapping, error) {
	memory, err := mapPart(file, 0, locator.stagingOffset())
	if err != nil {
		return mapping{}, errors.Join(err, unix.Close(file))
	}
	return mapping{
		locator, file, memory, (*control)(unsafe.Pointer(&memory[0])),
		&window{file: file, offset: locator.stagingOffset(), size: locator.Staging},
		&window{file: file, offset: locator.arenaOffset(), size: locator.Arena},
	}, nil
}

func (m *mapping) unmap() error {
	return errors.Join(m.stagingWindow.unmap(), m.arenaWindow.unmap(), unix.Munmap(m.memory), unix.Close(m.file))
}

func (m *mapping) ring(i int) ring {
	memory := m.memory[m.locator.ringOffset(i):m.locator.ringOffset(i+1)]
	return ring{consumed: (*atomic.Int64)(unsafe.Pointer(&memory[0])), data: memory[lineSize:]}
}

// Address returns where b begins.
func Address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// A Region is this process's own shared memory.
type Region struct {
	mapping
	slots   slotPool
	staging stagingArea
	arena   arena
}

// Create makes a region, which takes memory and address space only as it is used.
func Create(layout Layout, waker *waker.Waker) (*Region, error) {
	layout.Arena -= layout.Arena % pageSize
	locator := Locator{Nonce: rand.Uint64(), PID: os.Getpid(), Waker: waker.Descriptor, WakerInode: waker.Inode, Layout: layout}
	file, err := unix.MemfdCreate(locator.fileName(), unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	locator.File = file
	if err := unix.Ftruncate(file, int64(locator.arenaOffset()+locator.Arena)); err != nil {
		return nil, errors.Join(os.NewSyscallError("ftruncate", err), unix.Close(file))
	}
	m, err := mapFile(file, locator)
	if err != nil {
		return nil, err
	}
	m.locator.Base, m.nonce = Address(m.memory), locator.Nonce
	r := &Region{mapping: m}
	r.arena.free, r.arena.used = extents{{locator.arenaOffset(), locator.Arena}}, map[int]int{}
	r.staging.free = extents{{locator.stagingOffset(), locator.Staging}}
	return r, nil
}

// Locator returns what a peer passes to Attach.
func (r *Region) Locator() Locator { return r.locator }

// Offset returns where b lies in the region, for a peer to View it, or else zero.
func (r *Region) Offset(b []byte) int {
	offset, ok := r.stagingWindow.find(b)
	if !ok {
		offset, _ = r.arenaWindow.find(b)
	}
	return offset
}

// Holds reports whether b lies in the region.
func (r *Region) Holds(b []byte) bool { return r.Offset(b) != 0 }

// Reader returns the reading end of ring i. There may be only one.
func (r *Region) Reader(i int) *Reader { return &Reader{ring: r.ring(i)} }

// Arm asks to be woken by the next peer that writes. It lasts for one wake-up.
func (r *Region) Arm() { r.armed.Store(true) }

// Close tells peers that nothing more will be read. The memory goes once every
// allocation has been freed too.
func (r *Region) Close() error {
	r.closed.Store(true)
	r.arena.mu.Lock()
	defer r.arena.mu.Unlock()
	r.arena.closed = true
	return r.unmapIfUnusedLocked()
}

func (r *Region) unmapIfUnusedLocked() error {
	if !r.arena.closed || len(r.arena.used) > 0 {
		return nil
	}
	return r.unmap()
}

// Package shm lets the processes of one host share memory: rings of records,
// loans of buffers, a bell to wake a sleeper, and an arena for users' data.
//
// Each process owns one segment, an anonymous file that its peers open through
// /proc. It has no name in any file system, so it vanishes with the last process
// that maps it, however they end.
package shm

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// lineSize keeps apart words that different processes write. It is two cache
	// lines, since CPUs fetch lines in pairs.
	lineSize = 128
	// pageSize is a multiple of any kernel's.
	pageSize = 64 << 10

	loanSlots = 8000
)

// control is the start of a segment. After it come the rings, the staging area
// and the arena.
type control struct {
	nonce  uint64
	closed atomic.Bool
	_      [lineSize - 12]byte
	armed  atomic.Bool // the owner wants its bell rung
	_      [lineSize - 4]byte
	loans  [loanSlots]atomic.Uint64
}

// A Card tells a peer how to find a segment. It is plain data.
type Card struct {
	Nonce      uint64
	PID        int
	File, Bell int // the owner's descriptors
	BellInode  uint64
	Base       uintptr // where the owner has mapped the segment
	Layout
}

// A Layout is what a segment holds.
type Layout struct {
	Rings          int // one for each process of the host
	Staging, Arena int // in bytes
}

// ringSize shrinks as a host's processes multiply, since each pair has two rings.
func (l Layout) ringSize() int {
	size := 512 << 10
	for size > 64<<10 && size*l.Rings > 4<<20 {
		size /= 2
	}
	return size
}

func (l Layout) ringOffset(i int) int { return pageSize + i*(lineSize+l.ringSize()) }

func (l Layout) arenaOffset() int { return roundUp(l.ringOffset(l.Rings)+l.Staging, pageSize) }

func (c Card) fileName() string { return fmt.Sprintf("millrace-%016x", c.Nonce) }

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// A mapping is a segment as its owner or a peer sees it.
type mapping struct {
	card   Card
	memory []byte
	*control
}

func mapFile(file int, card Card) (mapping, error) {
	memory, err := unix.Mmap(file, 0, card.arenaOffset()+card.Arena, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return mapping{}, os.NewSyscallError("mmap", err)
	}
	// A core dump would otherwise fill in every page of every arena.
	_ = unix.Madvise(memory, unix.MADV_DONTDUMP)
	return mapping{card, memory, (*control)(unsafe.Pointer(&memory[0]))}, nil
}

func (m *mapping) ring(i int) ring {
	memory := m.memory[m.card.ringOffset(i):m.card.ringOffset(i+1)]
	return ring{consumed: (*atomic.Int64)(unsafe.Pointer(&memory[0])), data: memory[lineSize:]}
}

// view returns the part of the segment that its owner has at an address, or nil.
func (m *mapping) view(address uintptr, n int) []byte {
	offset := address - m.card.Base
	if offset >= uintptr(len(m.memory)) || n > len(m.memory)-int(offset) {
		return nil
	}
	return m.memory[offset:][:n]
}

// Address returns where b begins.
func Address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// A Segment is this process's own shared memory.
type Segment struct {
	mapping
	ledger ledger
	arena  arena
}

// Create makes a segment, which takes memory only as it is used.
func Create(layout Layout, bell *Bell) (*Segment, error) {
	layout.Arena -= layout.Arena % pageSize
	card := Card{Nonce: rand.Uint64(), PID: os.Getpid(), Bell: bell.fd, BellInode: bell.inode, Layout: layout}
	file, err := unix.MemfdCreate(card.fileName(), unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	card.File = file
	if err := unix.Ftruncate(file, int64(card.arenaOffset()+card.Arena)); err != nil {
		return nil, errors.Join(os.NewSyscallError("ftruncate", err), unix.Close(file))
	}
	m, err := mapFile(file, card)
	if err != nil {
		return nil, errors.Join(err, unix.Close(file))
	}
	m.card.Base, m.nonce = Address(m.memory), card.Nonce
	s := &Segment{mapping: m}
	s.arena.free, s.arena.used = extents{{card.arenaOffset(), card.Arena}}, map[int]int{}
	s.ledger.staging = extents{{card.ringOffset(card.Rings), card.Staging}}
	return s, nil
}

// Card returns what a peer passes to Attach.
func (s *Segment) Card() Card { return s.card }

// Reader returns the reading end of ring i. There may be only one.
func (s *Segment) Reader(i int) *Reader { return &Reader{ring: s.ring(i)} }

// Arm asks peers to ring the bell at their next write. It lasts for one ring.
func (s *Segment) Arm() { s.armed.Store(true) }

// Close tells peers that nothing more will be read. The memory goes once every
// allocation has been freed too.
func (s *Segment) Close() error {
	s.closed.Store(true)
	s.arena.mu.Lock()
	defer s.arena.mu.Unlock()
	s.arena.closed = true
	return s.unmapIfUnusedLocked()
}

func (s *Segment) unmapIfUnusedLocked() error {
	if !s.arena.closed || len(s.arena.used) > 0 {
		return nil
	}
	return errors.Join(unix.Munmap(s.memory), unix.Close(s.card.File))
}

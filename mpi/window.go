package mpi

import (
	"errors"
	"math"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/millrace-hpc/millrace/internal/libmpi"
)

// A Window is memory that the ranks of one node share. Each gives a part, and
// all may read and write every part as an ordinary slice. What one rank writes,
// another may read after a [Window.Fence].
type Window[T any] struct {
	comm  *Comm // its own, so that a fence never meets the program's collectives
	parts [][]T
	views [][]byte // the pages of the parts, as mapped by view

	mu     sync.RWMutex // guards handle and freed
	handle libmpi.Handle
	freed  bool
}

// sharedFolder is where both MPIs keep the files behind windows.
const sharedFolder = "/dev/shm"

// AllocShared makes a window to which this rank gives n zeroed elements; n may
// differ between ranks. It is collective over c, whose ranks must be on one
// node, as those of [Comm.SplitNode] are. If memory is short, every rank gets [ErrNoMem].
func AllocShared[T any](c *Comm, n int) (*Window[T], error) {
	const call = "AllocShared"
	element := bufferOf[T](nil)
	if err := element.check(call); err != nil {
		return nil, err
	}
	if c.isNull() {
		return nil, errNullComm(call)
	}
	if most := math.MaxInt / 2 / c.size / element.unit; n < 0 || n > most {
		return nil, refuse(call, ErrCount, "%d elements is outside 0..%d", n, most)
	}
	node, err := c.SplitNode()
	if err != nil {
		return nil, err
	}
	w := &Window[T]{comm: node, parts: make([][]T, node.size)}
	if node.size != c.size {
		err = refuse(call, ErrComm, "only %d of the %d ranks are on this node; use SplitNode", node.size, c.size)
	} else {
		err = w.allocate(n, element.unit)
	}
	if err != nil {
		return nil, errors.Join(err, node.Free())
	}
	return w, nil
}

func (w *Window[T]) allocate(n, unit int) error {
	const call = "AllocShared"
	// Each part is whole pages, so that ranks share no cache line.
	page := os.Getpagesize()
	type share struct{ n, bytes, room int }
	mine := share{n, (n*unit + page - 1) / page * page, math.MaxInt}
	var disk unix.Statfs_t
	if unix.Statfs(sharedFolder, &disk) == nil {
		mine.room = int(disk.Bavail) * int(disk.Frsize)
	}
	shares := make([]share, w.comm.size)
	if err := Allgather(w.comm, []share{mine}, shares); err != nil {
		return err
	}
	// Left to MPI, a shortage is a hang or a SIGBUS.
	need, room := 0, shares[0].room
	for _, s := range shares {
		need += s.bytes
	}
	if need > room-room/20 {
		return refuse(call, ErrNoMem, "the window needs %d bytes, but %s has %d free", need, sharedFolder, room)
	}
	if w.comm.size == 1 || need == 0 {
		w.parts[0] = make([]T, n)
		return nil
	}

	var err error
	if w.handle, err = libmpi.AllocateShared(w.comm.handle, mine.bytes); err != nil {
		return during(call, err)
	}
	for rank, s := range shares {
		segment, err := libmpi.Segment(w.handle, rank)
		if err != nil {
			return during(call, err)
		}
		if s.n > 0 {
			w.parts[rank] = unsafe.Slice((*T)(w.view(segment[:s.n*unit])), s.n)
		}
	}
	clear(w.parts[w.comm.rank])
	return w.Fence()
}

// Slice returns the part that a rank gave. It is valid until Free.
func (w *Window[T]) Slice(rank int) ([]T, error) {
	if w.isNull() {
		return nil, errNullWindow("Slice")
	}
	w.mu.RLock()
	defer w.mu.RUnlock()
	if w.freed {
		return nil, errFreed("Slice")
	}
	if err := w.comm.checkRank("Slice", ErrRank, "rank", rank); err != nil {
		return nil, err
	}
	return w.parts[rank], nil
}

func (w *Window[T]) isNull() bool { return w == nil || w.comm == nil }

func errNullWindow(call string) error { return refuse(call, ErrWin, "the window is nil") }

func errFreed(call string) error { return refuse(call, ErrWin, "the window was freed") }

// Sync orders this rank's reads and writes of the window. To order them with a
// message, call it before the send on one rank and after the receive on the other.
func (w *Window[T]) Sync() error {
	if w.isNull() {
		return errNullWindow("Sync")
	}
	w.mu.RLock()
	defer w.mu.RUnlock()
	if w.freed {
		return errFreed("Sync")
	}
	if w.handle == 0 {
		return nil
	}
	return during("Sync", libmpi.SyncWindow(w.handle))
}

// Fence returns once every rank has called it, and can see what the others wrote before they did.
func (w *Window[T]) Fence() error {
	if err := w.Sync(); err != nil {
		return err
	}
	if err := w.comm.Barrier(); err != nil {
		return err
	}
	return w.Sync()
}

// Free releases the window. It is collective. Using one of its slices afterwards is a fault.
func (w *Window[T]) Free() error {
	if w.isNull() {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.freed {
		return errFreed("Free")
	}
	w.freed = true
	var err error
	if w.handle != 0 {
		err = errors.Join(w.revokeViews(), during("Free", libmpi.FreeWindow(w.handle)))
	}
	return errors.Join(err, w.comm.Free())
}

// view maps a segment a second time, at addresses that outlive the window. MPI's
// own are free for any thread to take from the moment that it unmaps them.
func (w *Window[T]) view(segment []byte) unsafe.Pointer {
	start := unsafe.Pointer(&segment[0])
	before := int(uintptr(start) % uintptr(os.Getpagesize()))
	size := before + len(segment)
	pages, err := unix.MremapPtr(unsafe.Add(start, -before), 0, nil, uintptr(size), unix.MREMAP_MAYMOVE)
	if err != nil {
		return start // not a shared mapping, as under XPMEM
	}
	w.views = append(w.views, unsafe.Slice((*byte)(pages), size))
	return unsafe.Add(pages, before)
}

// revokeViews replaces the views by inaccessible pages, so that a stale slice
// faults, and does not write over whatever would be mapped there next.
func (w *Window[T]) revokeViews() error {
	for _, pages := range w.views {
		_, err := unix.MmapPtr(-1, 0, unsafe.Pointer(&pages[0]), uintptr(len(pages)), unix.PROT_NONE,
			unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE|unix.MAP_FIXED)
		if err != nil {
			return refuse("Free", ErrNoMem, "cannot unmap the window: %v", err)
		}
	}
	return nil
}
